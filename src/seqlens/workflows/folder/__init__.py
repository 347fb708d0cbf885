"""The model folder: which files it holds, and how they are locked, written and read."""
