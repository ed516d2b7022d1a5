"""One module for each command. Only these write reports."""
