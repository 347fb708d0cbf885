"""Writing our models in the formats of other runtimes, and running what was written."""
