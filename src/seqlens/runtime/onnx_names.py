"""The names in an ONNX export, which the exporter and the runtime agree on. docs/reference/onnx.md describes them."""

VERSION = 1

ENCODER_FILE = "encoder.onnx"
DECODER_FILE = "decoder.onnx"
GREEDY_FILE = "greedy.onnx"
WEIGHTS_FILE = "weights.bin"
LEXICON_FILE = "lexicon.json"
NGRAMS_FILE = "ngrams.npz"

# The beginnings of the names of the tensors that pass between the graphs.
CONTEXT = "context_"
STATE = "state_"
NEXT = "next_"
