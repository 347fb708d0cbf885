"""Recognising the format of a file."""
