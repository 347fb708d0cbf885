"""Networks, assembled from the layers in `seqlens.nn`.

Start with `network.py`, which wires the whole model together from the `ModelConfig` of `config.py`. `base.py` says what
an encoder and a decoder must do. Their kinds are in `encoders/`, `decoders/`, `transformer.py` and `feedforward.py`.

The attributes that hold parameters, buffers or submodules are the keys of stored weights. Neither their names nor
their order may change.
"""
