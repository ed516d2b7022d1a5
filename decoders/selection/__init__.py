"""Choices that are made on held-out training groups: calibration, and when to leave a default."""
