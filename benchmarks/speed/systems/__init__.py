"""The systems that can be measured. A new one is a module here and a line in `SYSTEMS`."""

from benchmarks.speed.systems.base import System
from benchmarks.speed.systems.ctranslate2 import CTranslate2
from benchmarks.speed.systems.eole import Eole
from benchmarks.speed.systems.first_release import FirstRelease
from benchmarks.speed.systems.joeynmt import JoeyNMT
from benchmarks.speed.systems.phonetisaurus import Phonetisaurus
from benchmarks.speed.systems.seqlens import Seqlens
from benchmarks.speed.systems.yoyodyne import Yoyodyne

PEERS = (Eole.name, JoeyNMT.name, Yoyodyne.name)  # those that train networks
SYSTEMS: dict[str, type[System]] = {
    Seqlens.name: Seqlens,
    FirstRelease.name: FirstRelease,
    CTranslate2.name: CTranslate2,
    Eole.name: Eole,
    JoeyNMT.name: JoeyNMT,
    Phonetisaurus.name: Phonetisaurus,
    Yoyodyne.name: Yoyodyne,
}
