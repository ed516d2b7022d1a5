"""The labels file: an ordinary manifest, edited in place."""
