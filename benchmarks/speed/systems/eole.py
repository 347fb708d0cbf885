"""Eole, the successor of OpenNMT-py, and the fastest peer."""

from typing import ClassVar

from benchmarks.speed.systems.peer import Peer


class Eole(Peer):
    """How Eole is installed, and its words for the units of a batch."""

    name = "eole"
    version = "0.6.4"
    # Eole imports aiohttp without requiring it.
    pip_installs: ClassVar = [[f"eole=={version}", "aiohttp"]]
    batch_units: ClassVar = {"pairs": "sents", "tokens": "tokens"}
