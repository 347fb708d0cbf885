import runpy
from pathlib import Path

HERE = Path(__file__).parent


def test_the_public_surface_is_whole_and_listed():
    promised, present = (
        set((HERE / "surface.txt").read_text().splitlines()),
        runpy.run_path(str(HERE / "surface.py"))["surface"](),
    )
    assert not promised - present, "programs may rely on these, so they must stay"
    assert not present - promised, "run `make reference`, which promises these from now on"
