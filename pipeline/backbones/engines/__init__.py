"""What makes a frozen network fast: OpenVINO on a CPU, and torch on a GPU."""
