"""The error that the benchmarks report without a traceback."""


class BenchmarkError(Exception):
    """A measurement cannot be made. The message says what to do about it."""
