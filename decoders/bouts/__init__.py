"""What a scientist takes from predicted bouts: summaries, and files for annotation tools. It imports no torch."""
