"""`seqlens.compare`: several models side by side."""
