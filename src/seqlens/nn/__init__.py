"""Tensor parts that networks are assembled from."""
