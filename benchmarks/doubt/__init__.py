"""Benchmarks of knowing when a model or a row is wrong."""
