"""Decoding: finding the best outputs of any model that can take one step at a time.

There is one search, `beam_search`. It needs only NumPy, and sees a model as a `Decoding`. `stepping.py` makes one of a
PyTorch model, and the runtime makes one of ONNX graphs. Ensembles, forced tokens and sampling are wrappers around a
PyTorch model. `no_repeat.py` and `terms.py` are rules that the search itself keeps.
"""
