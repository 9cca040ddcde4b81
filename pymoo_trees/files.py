"""Writing a file so that a reader sees the old content or the new, and never a part."""

import os
import uuid
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    path = Path(path)
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        with partial.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # name the user's file, not ours
    finally:
        if partial.exists():
            partial.unlink()


def write_text(path: str | os.PathLike[str], text: str) -> None:
    write_atomically(path, text.encode())
