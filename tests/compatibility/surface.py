"""The public surface, one promise a line. `make reference` runs this, to add what is new to surface.txt."""

from pathlib import Path

from compatibility import declared, observed

FILE = Path(__file__).with_name("surface.txt")


def promised():
    return set(FILE.read_text(encoding="utf-8").splitlines())


def present():
    return {*declared.names(), *observed.names()}


if __name__ == "__main__":
    FILE.write_text("".join(line + "\n" for line in sorted(promised() | present())), encoding="utf-8")
