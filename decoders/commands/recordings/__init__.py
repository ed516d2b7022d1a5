"""What `train_decoder`, `ablate`, `evaluate` and `predict` do with recordings."""
