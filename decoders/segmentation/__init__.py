"""Labelling every moment of a recording. docs/segmentation.md describes the models, the decoding and the scores."""
