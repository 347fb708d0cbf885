"""From traces to numbers. Nothing here knows what kind of model it is given."""
