"""How `seqlens.train` goes from a request to a model folder."""
