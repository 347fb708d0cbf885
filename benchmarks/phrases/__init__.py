"""Word alignment and phrase-based translation."""
