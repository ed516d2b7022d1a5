"""Multiple hypothesis tracking: trees of possible tracks, and the best set of them."""
