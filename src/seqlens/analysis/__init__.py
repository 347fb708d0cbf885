"""From traces to numbers. Nothing here sees a model."""
