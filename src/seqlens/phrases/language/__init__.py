"""N-gram language models: estimating them, scoring words with them, and reading and writing ARPA files."""
