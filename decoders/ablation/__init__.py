"""Comparing configurations: the grid, its trials, and the model that is handed over."""
