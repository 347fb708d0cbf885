"""Text in, text out: networks joined with their tokenizers and the search."""
