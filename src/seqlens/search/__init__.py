"""Finding the best outputs of any model that can be stepped."""
