"""Multi-object tracking: multiple hypotheses, least squares, and the learned gates."""
