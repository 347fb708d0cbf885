"""The layers that networks are assembled from: inputs, recurrent cells, attention, bottlenecks and output layers.

Most of them come in pairs: an `nn.Module`, and a configuration class whose `build` makes it. A `Registry` of the
configuration classes lets the user choose one by its `kind`.

The attributes that hold parameters, buffers or submodules are the keys of stored weights, and the order in which they
are made decides both the random draws and the numbering of an optimiser's state. Neither may change.

Names in shapes: `batch` counts examples, and `rows` counts hypotheses, of which a beam search has several for each
example. `source`, `target` and `time` are lengths in tokens.
"""
