"""Models that seqlens did not train, as predictors that can be traced: from transformers, or anyone's own module."""
