"""How `seqlens.explain` goes from a model and examples to a report."""
