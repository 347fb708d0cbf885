"""Scores of outputs against references and of word links against gold links, and a test of their significance."""
