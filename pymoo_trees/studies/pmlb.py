"""Data sets of the Penn Machine Learning Benchmarks (Olson et al. 2017), downloaded once."""

import gzip
import os
import re
import uuid
import zlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from pymoo_trees.errors import InputError

# A fixed commit: PMLB renames and revises its sets, and a study must mean the same next year.
_ADDRESS = "https://github.com/EpistasisLab/pmlb/raw/0820182/datasets"


def check_pmlb_name(name: object) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.+-]*", name, re.ASCII)):
        raise InputError(f"{name!r} is not the name of a PMLB data set, such as '1027_ESL'.")


def fetch_pmlb(name: str, cache: str | os.PathLike[str] | None = None) -> Path:
    """The set's file in the cache folder, downloaded if it is not there."""
    folder = Path(cache or os.environ.get("PYMOO_TREES_CACHE") or "~/.cache/pymoo-trees").expanduser()
    path = folder / f"{name}.tsv.gz"
    if path.exists():
        return path
    address = f"{os.environ.get('PYMOO_TREES_PMLB_URL', _ADDRESS).rstrip('/')}/{name}/{path.name}"
    partial = folder / f".{uuid.uuid4().hex[:12]}.partial"
    try:
        with urlopen(address, timeout=60) as response:
            content = response.read()
        gzip.decompress(content)  # a proxy's error page or a cut download must not enter the cache
        folder.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except (OSError, EOFError, ValueError, HTTPException, zlib.error) as error:
        raise InputError(f"Cannot download {address}: {error}. Check the name, or save the file as {path}.") from error
    return path
