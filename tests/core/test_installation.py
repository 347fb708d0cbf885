import json
from importlib import metadata

import pytest

from seqlens.core.errors import missing_extra
from seqlens.core.installation import installed_version


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes one distribution the only one that is installed."""

    def install(name, origin=None):
        folder = tmp_path / f"{name.replace('-', '_')}-7.0.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 7.0\n")
        if origin is not None:
            (folder / "direct_url.json").write_text(json.dumps(origin))
        discover = metadata.Distribution.discover
        monkeypatch.setattr(metadata.Distribution, "discover", lambda name: discover(name=name, path=[str(tmp_path)]))

    return install


@pytest.mark.parametrize(
    ("origin", "command"),
    [
        ({"url": "file:///code", "dir_info": {}}, 'In the seqlens folder, run: pip install ".[po]"'),
        ({"url": "file:///a.whl", "archive_info": {}}, 'Run: pip install "seqlens[po] @ file:///a.whl"'),
        (
            {"url": "file:///code", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            'Run: pip install "seqlens[po] @ git+file://localhost/code@abc"',
        ),
        (None, 'Run: pip install "seqlens[po]"'),
    ],
)
def test_an_extra_is_installed_from_where_seqlens_came(install, origin, command):
    install("seqlens", origin)
    assert str(missing_extra("Reading it", "po")) == f'Reading it needs the "po" extra. {command}'


@pytest.mark.parametrize(("name", "version"), [("seqlens", "7.0"), ("seqlens-runtime", "7.0"), ("other", "unknown")])
def test_the_version_is_that_of_seqlens_or_of_its_runtime(install, name, version):
    install(name)
    assert installed_version() == version
