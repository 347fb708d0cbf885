"""Eole, the successor of OpenNMT-py, and the fastest peer."""

from typing import ClassVar

from benchmarks.common.hardware import number_types
from benchmarks.speed.systems.peer import Peer


class Eole(Peer):
    """How Eole is installed, its number types, and its words for the units of a batch."""

    name = "eole"
    version = "0.6.4"
    # Eole imports aiohttp without requiring it.
    pip_installs: ClassVar = [[f"eole=={version}", "aiohttp"]]
    batch_units: ClassVar = {"pairs": "sents", "tokens": "tokens"}

    @classmethod
    def variants(cls) -> list[str]:
        return number_types()
