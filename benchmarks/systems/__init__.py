"""The systems that can be measured. A new one is a module here and a line in `SYSTEMS`."""

from benchmarks.system import System
from benchmarks.systems.eole import Eole
from benchmarks.systems.joeynmt import JoeyNMT
from benchmarks.systems.yoyodyne import Yoyodyne

SYSTEMS: dict[str, type[System]] = {
    Eole.name: Eole,
    JoeyNMT.name: JoeyNMT,
    Yoyodyne.name: Yoyodyne,
}
