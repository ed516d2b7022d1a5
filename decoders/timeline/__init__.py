"""Sliding a clip classifier over whole recordings."""
