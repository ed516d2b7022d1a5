"""Decoding. The rule: the network sees what a player shows."""
