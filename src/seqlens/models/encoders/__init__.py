"""Encoders, one family a file. Those of `transformer.py` and `feedforward.py` are beside their decoders."""
