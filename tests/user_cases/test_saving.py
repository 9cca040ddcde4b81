"""What a user has set up at a path outlasts a save."""

import os
import stat

import pytest
from model_helpers import model_of

import pymoo_trees as pt
from pymoo_trees import files

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's links and modes")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old.json").write_text("old")
    return tmp_path / "old.json"


@posix
@pytest.mark.parametrize("target", ["old.json", "not yet.json"])
def test_saving_through_a_symbolic_link(old, target):
    (link := old.with_name("link.json")).symlink_to(target)
    model_of("x*y").save(link)
    assert os.readlink(link) == target
    assert pt.load(old.with_name(target)).to_text() == "x*y"


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_the_mode_stays(old, mode):
    old.chmod(mode)
    os.utime(old, (0, 0))
    model_of("x").save(old)
    assert stat.S_IMODE(old.stat().st_mode) == mode and old.stat().st_mtime > 0
    assert list(old.parent.iterdir()) == [old]


@posix
def test_a_new_file_has_the_usual_mode(old):
    model_of("x").save(new := old.with_name("new.json"))
    assert new.stat().st_mode == old.stat().st_mode


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_stays(old):
    os.chown(old, 1234, 5678)
    model_of("x").save(old)
    assert (old.stat().st_uid, old.stat().st_gid) == (1234, 5678)


@posix
def test_a_second_name_and_a_pipe(old):
    os.link(old, twin := old.with_name("twin.json"))
    files.write_text(old, "new")
    assert twin.read_text() == "new"
    os.mkfifo(pipe := old.with_name("pipe"))
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    files.write_text(pipe, "new")
    assert os.read(reader, 10) == b"new" and pipe.is_fifo()
    os.close(reader)


def test_a_file_that_windows_holds_open_for_a_moment(old, monkeypatch):
    replace, seen = os.replace, []

    def busy_twice(source, target):
        seen.append(old.read_text())
        if len(seen) < 3:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(files, "_RETRY_SECONDS", (0, 0, 0))
    monkeypatch.setattr(os, "replace", busy_twice)
    files.write_text(old, "new")
    assert seen == ["old"] * 3 and old.read_text() == "new"


def test_a_full_disk_leaves_the_old_file(old, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*old\.json"):
        files.write_text(old, "new")
    assert old.read_text() == "old" and list(old.parent.iterdir()) == [old]


@posix
@pytest.mark.parametrize(("n_old", "n_new"), [(50, 500), (500, 300), (300, 500)])
def test_a_full_disk_leaves_both_names_of_a_file_whole(old, n_old, n_new):
    import resource

    old.write_text("o" * n_old)
    os.link(old, twin := old.with_name("twin.json"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match=r"old\.json"):
            files.write_text(old, "n" * n_new)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert old.read_text() == twin.read_text() == "o" * n_old
    files.write_text(old, "n" * n_new)
    assert twin.read_text() == "n" * n_new
