"""Errors, messages, files, devices and the like. Nothing here knows about media."""
