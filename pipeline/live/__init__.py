"""Frames and sound that a program holds, or that arrive from a camera, a stream or a pipe."""
