"""Pictures and clips as sources: files in, arrays of one shape out."""
