"""XNN: a few concepts for each class, which explain a trained decoder's logit, and their heatmaps."""
