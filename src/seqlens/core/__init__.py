"""The types and protocols that all other packages share, with errors, logging and the one way of writing a file."""
