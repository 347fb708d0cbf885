"""Cells, attention mechanisms and output layers, each trained on real data."""
