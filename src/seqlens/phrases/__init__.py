"""Phrase-based translation (Koehn, Och and Marcu 2003), from word alignment to a tuned decoder."""
