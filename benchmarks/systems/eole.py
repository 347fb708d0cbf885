"""Eole, the successor of OpenNMT-py, and the fastest peer."""

from typing import ClassVar

from benchmarks.systems.peer import Peer


class Eole(Peer):
    name = "eole"
    version = "0.6.4"
    # Eole imports aiohttp without requiring it.
    pip_installs: ClassVar = [[f"eole=={version}", "aiohttp"]]
    batch_units: ClassVar = {"pairs": "sents", "tokens": "tokens"}
