"""JoeyNMT, a small toolkit made for teaching."""

from typing import ClassVar

from benchmarks.speed.systems.peer import Peer


class JoeyNMT(Peer):
    """How JoeyNMT is installed, and its words for the units of a batch."""

    name = "joeynmt"
    version = "2.3.0"
    # JoeyNMT imports importlib_metadata without requiring it.
    pip_installs: ClassVar = [[f"joeynmt=={version}", "importlib_metadata"]]
    batch_units: ClassVar = {"pairs": "sentence", "tokens": "token"}
