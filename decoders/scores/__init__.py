"""Metrics and their intervals, as functions of NumPy arrays."""
