"""Data that is handed over in Python, such as pairs or a DataFrame."""
