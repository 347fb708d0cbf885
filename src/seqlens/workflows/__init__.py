"""The public functions of seqlens, one module or package each, with the configuration and the model folder."""
