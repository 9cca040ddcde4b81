"""Writing a file so that a reader sees the old content or the new, and never a part."""

import contextlib
import errno
import os
import shutil
import stat
import time
import uuid
from pathlib import Path

# Windows cannot replace a file while any program has it open, and virus scanners open each new file for a moment.
_RETRY_SECONDS = (0.01, 0.03, 0.1, 0.3, 1.0) if os.name == "nt" else ()


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Links, permissions and the owner stay as they were. What no new file can stand in for is written in place."""
    try:
        if not _replace(Path(path), data):
            _write_in_place(Path(path), data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # name the user's file, not ours


def write_text(path: str | os.PathLike[str], text: str) -> None:
    write_atomically(path, text.encode())


def check_writable(folder: Path) -> None:
    """Raise OSError unless a file can be made here. On Windows, `tempfile` takes a refusal for a clash, and retries."""
    probe = _partial_in(folder)
    probe.touch(exist_ok=False)
    probe.unlink()


def _replace(path: Path, data: bytes) -> bool:
    """False for a pipe, a device, a file with several names, and one that we may not replace."""
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    if old and not (stat.S_ISREG(old.st_mode) and old.st_nlink <= 1 and os.access(path, os.W_OK)):
        return False
    path = Path(os.path.realpath(path))
    partial = _partial_in(path.parent)
    try:
        partial.touch(0o600 if old else 0o666, exist_ok=False)  # a private file's content is never open to others
        _write_at(partial, 0, data)
        if old:
            new = partial.stat()
            if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
                shutil.chown(partial, old.st_uid, old.st_gid)
            shutil.copystat(path, partial)  # the mode and, on Linux, access lists
            os.utime(partial)
        _rename(partial, path)
    except OSError as error:
        if old and error.errno in (errno.EACCES, errno.EPERM, errno.EBUSY):
            return False
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
    return True


def _write_in_place(path: Path, data: bytes) -> None:
    """A file grows before any of it is overwritten, so that a full disk shows early, and a failure is undone."""
    if not path.is_file():
        path.write_bytes(data)
        return
    old = path.read_bytes()
    try:
        _write_at(path, len(old), data[len(old) :])
        _write_at(path, 0, data[: len(old)])
    except BaseException:
        os.truncate(path, len(old))
        _write_at(path, 0, old)
        raise
    os.truncate(path, len(data))


def _write_at(path: Path, offset: int, data: bytes) -> None:
    with path.open("r+b") as stream:
        stream.seek(offset)
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())


def _partial_in(folder: Path) -> Path:
    return folder / f".{uuid.uuid4().hex[:12]}.partial"


def _rename(partial: Path, path: Path) -> None:
    for seconds in _RETRY_SECONDS:
        with contextlib.suppress(PermissionError):
            return os.replace(partial, path)
        time.sleep(seconds)
    os.replace(partial, path)
