"""How boxes and the camera move."""
