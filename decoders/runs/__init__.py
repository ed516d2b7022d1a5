"""A trained model on disk, its test results, and its use on new media."""
