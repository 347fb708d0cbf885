"""Unsupervised word alignment with IBM Models 1 and 2 and the HMM, trained in both directions and then symmetrised.

The forward direction generates the target from the source, and the reverse direction the source from the target.
In a pair's alignment matrix, row i is a source word and column j is a target word.
"""
