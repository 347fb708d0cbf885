"""Decoding: finding the best outputs of any model that has the `start` and `step` of `Steppable`.

There is one search, `beam_search`. Ensembles, forced tokens and sampling are wrappers around the model.
"""
