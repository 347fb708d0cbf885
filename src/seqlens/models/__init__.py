"""Networks assembled from parts."""
