"""Tokenising and truecasing text for training, and recasing and detokenising the decoder's output."""
