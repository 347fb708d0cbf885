"""Turn the files of pictures and clips into arrays of one shape. `MediaLoader` in loader.py is the entry point."""
