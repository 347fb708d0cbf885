"""Tuning the weights of the decoder's features by minimum error rate training (MERT)."""
