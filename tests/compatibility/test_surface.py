from compatibility import surface


def test_the_public_surface_is_whole_and_listed():
    promised = surface.promised()
    present = surface.present()
    assert sorted(promised - present) == [], "programs may rely on these, so they must stay"
    assert sorted(present - promised) == [], "run `make reference`, which promises these from now on"
