"""The phrase table."""
