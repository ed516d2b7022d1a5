"""What keeps a score honest: groups of related clips, folds of whole groups, and leaks."""
