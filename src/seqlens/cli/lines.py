"""Text as one line of output."""

_LINE_ENDS = str.maketrans("\r\n", "  ")


def one_line(text: str) -> str:
    return text.translate(_LINE_ENDS)
