"""Word alignment without supervision. A row is a source word and a column a target word."""
