"""The public API: training, loading and explaining, and the model folder."""
