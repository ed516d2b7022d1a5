"""The feature store. docs/store-format.md describes what is on disk."""
