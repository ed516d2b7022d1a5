"""Decoders that fuse streams. Equation numbers are those of Huang, Tseng and Chien's paper (docs/decoders.md)."""
