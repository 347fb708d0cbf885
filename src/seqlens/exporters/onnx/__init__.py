"""Writing our networks as ONNX graphs. docs/reference/onnx.md describes the result.

The graphs are built node by node, and not traced. A trace would fix the lengths and the branches that it saw, and could
not follow the compiled kernels. Each function here mirrors the part of the same name in `nn/` or `models/`, and
`check.py` compares the two before an export is kept.

    graph.py      a graph under construction, and the two that make a model
    weights.py    products with weights, in float32 or int8
    layers.py     embeddings, positions and normalisation
    attention.py, encoders.py, decoders.py, outputs.py, edits.py     the parts
    network.py    a whole network, or an ensemble
    greedy.py     a whole greedy search in one graph
    files.py      the graphs as files, which share their weights
    folder.py     all else that the runtime needs
"""
