"""Training a decoder, calibrating it, and testing it on one fold."""
