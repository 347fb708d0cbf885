"""The failure that the command reports without a traceback."""


class BenchmarkError(Exception):
    """A measurement cannot be made; the message says what to do about it."""
