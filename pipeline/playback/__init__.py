"""Any file that `extract` reads, as frames and sound for a browser."""
