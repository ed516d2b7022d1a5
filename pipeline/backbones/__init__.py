"""Frozen image networks: where their weights come from, their plain form and their fast form."""
