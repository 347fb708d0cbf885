import pytest


@pytest.mark.parametrize("out", ["file", "file/below", "taken", "no-figures", "loop"])
def test_a_folder_that_cannot_be_written_is_refused_before_the_model_is_opened(out, cli, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "taken" / "report.html").mkdir(parents=True)
    (tmp_path / "no-figures").mkdir()
    (tmp_path / "no-figures" / "figures").touch()
    (tmp_path / "loop").symlink_to("loop")
    status, _, errors = cli("explain", tmp_path / "no-model", "no-data", "--out", tmp_path / out)
    assert status == 1 and "Choose another" in errors and out in errors
