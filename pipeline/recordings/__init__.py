"""Whole files at a steady rate, with bouts as labels on them. docs/recordings.md describes them."""
