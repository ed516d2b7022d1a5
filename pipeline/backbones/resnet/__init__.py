"""The fast form of a ResNet: folded batch norms, fused convolutions, and 8-bit integers."""
