"""Few labels: search, classes from words, and what to label next. All of it learns in memory, within a second."""
