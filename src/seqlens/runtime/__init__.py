"""Running exported models. For ONNX, this and all that it imports need only NumPy, ONNX Runtime and SentencePiece."""
