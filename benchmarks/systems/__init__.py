"""The systems that can be measured. A new one is a module here and a line in `SYSTEMS`."""

from benchmarks.system import System
from benchmarks.systems.ctranslate2 import CTranslate2
from benchmarks.systems.eole import Eole
from benchmarks.systems.joeynmt import JoeyNMT
from benchmarks.systems.seqlens import Seqlens
from benchmarks.systems.yoyodyne import Yoyodyne

SYSTEMS: dict[str, type[System]] = {
    Seqlens.name: Seqlens,
    CTranslate2.name: CTranslate2,
    Eole.name: Eole,
    JoeyNMT.name: JoeyNMT,
    Yoyodyne.name: Yoyodyne,
}
