"""The child process that decodes media. It imports no torch."""
