"""The reader of each format, which gives numbered rows of cells."""
