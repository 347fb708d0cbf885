"""Choosing the weights of the features."""
