import pytest

from livecbct.files import replacing, write_atomically


def test_a_failed_write_leaves_the_old_file_and_no_scratch(tmp_path):
    path = tmp_path / "calibration.json"
    write_atomically(path, "old")
    with pytest.raises(RuntimeError), replacing(path) as scratch:
        scratch.write_text("half")
        raise RuntimeError
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(path.name, "old")]


def test_a_private_file_is_never_readable_by_others(tmp_path):
    with replacing(tmp_path / "key", 0o600) as scratch:
        assert scratch.stat().st_mode & 0o077 == 0
    assert (tmp_path / "key").stat().st_mode & 0o077 == 0
