"""The reports of decoders that label recordings."""
