"""Finding the header of a table, and choosing its columns."""
