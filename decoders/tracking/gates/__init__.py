"""Learned gates, which score whether a detection continues a track."""
