"""Snapshots on disk: versioned JSON, which reading checks and never runs."""

from __future__ import annotations

import hashlib
import json
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.estimators import snapshot
from pymoo_trees.estimators.snapshot import Job, Snapshot
from pymoo_trees.files import write_text
from pymoo_trees.results.knowledge import Monotonic, NoNesting
from pymoo_trees.results.storage.json_trees import genome_from_json, genome_to_json
from pymoo_trees.statistics.likelihood import Custom
from pymoo_trees.trees.genome import Genome

FORMAT = "pymoo-trees checkpoint"
VERSION = 3
MAX_BYTES = 2**30

_WAY_OUT = "Delete it to start afresh, or give checkpoint another path."


class Checkpoint:
    """A file of two lines: a header with the format, the job, the seed and a checksum; then the genomes and state."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.header: dict[str, Any] | None = None
        if not self.path.parent.is_dir() or self.path.is_dir():
            raise InputError(f"checkpoint must be the path of a file in a folder that exists, not {str(path)!r}.")
        if self.path.exists():
            self._read()

    @property
    def seed(self) -> int | None:
        return None if self.header is None else self.header["seed"]

    def write(self, algorithm: Any, job: Job) -> None:
        taken = snapshot.take(algorithm, job)
        body = json.dumps({"genomes": taken.genomes, "state": taken.state}, default=_encode, separators=(",", ":"))
        header = {
            "format": FORMAT,
            "version": VERSION,
            "seed": taken.seed,
            "job": job,
            "sha256": _checksum(body.encode()),
        }
        if len(body) > MAX_BYTES:
            raise InputError(f"The checkpoint would be past the limit of {MAX_BYTES >> 20:,} MB.")
        write_text(self.path, f"{json.dumps(header)}\n{body}\n")

    def check_job(self, job: Job) -> None:
        changed = snapshot.differences(self.header["job"], job) if self.header else []
        if changed:
            what = "data" if "data" in changed else f"settings ({', '.join(changed)})"
            raise self._refusal(f"it was made with other {what}")

    def resume(self, algorithm: Any, job: Job) -> None:
        """Put the algorithm where the file left off, if there is a file."""
        if self.header is None:
            return
        self.check_job(job)
        try:
            content = json.loads(self._body, object_hook=partial(_decode, algorithm.problem))
            taken = Snapshot(job, self.header["seed"], content["genomes"], content["state"])
            scores_agree = snapshot.restore(taken, algorithm)
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise self._refusal(f"its search cannot be restored ({error})") from error
        # Earlier releases scored some genomes differently, so their population goes on with the new scores.
        if not scores_agree and (self.header["version"] == VERSION or _calls_a_user(algorithm.problem)):
            raise self._refusal("its models now score differently, so a function of yours or the package has changed")

    def _read(self) -> None:
        if self.path.stat().st_size > MAX_BYTES + 2**16:
            raise self._refusal(f"it is past the limit of {MAX_BYTES >> 20:,} MB")
        first, _, body = self.path.read_bytes().partition(b"\n")
        if not first.startswith(json.dumps({"format": FORMAT})[:-1].encode()):
            raise InputError(f"{self.path} is not a checkpoint, and is left as it is. Give checkpoint another path.")
        try:
            header = json.loads(first)
        except (ValueError, RecursionError):
            header = {}
        version = header.get("version")
        if isinstance(version, int) and version > VERSION:
            raise self._refusal(f"it comes from a newer version of pymoo-trees (format {version}, not {VERSION})")
        is_whole = version in (1, 2, 3) and isinstance(header.get("job"), dict) and isinstance(header.get("seed"), int)
        if not is_whole or header["seed"] < 0 or header.get("sha256") != _checksum(body.rstrip()):
            raise self._refusal("it is cut short or damaged")
        self.header = header
        self._body = body

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"Cannot go on from the checkpoint {self.path}: {reason}. {_WAY_OUT}")


def _calls_a_user(problem: Any) -> bool:
    functions = [measure for measure in problem.measures if callable(measure)]
    return isinstance(problem.loss, Custom) or any(not isinstance(each, Monotonic | NoNesting) for each in functions)


def _checksum(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()


def _encode(value: Any) -> Any:
    if isinstance(value, Genome):
        return {"$genome": genome_to_json(value)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"$array": value.ravel().tolist(), "dtype": value.dtype.name, "shape": value.shape}
    if isinstance(value, np.generic):
        return value.item()
    raise InputError(
        f"A checkpoint holds numbers, text, arrays and genomes, but get_state gave {type(value).__name__}."
    )


def _decode(problem: Any, data: dict[str, Any]) -> Any:
    if "$array" in data:
        return np.array(data["$array"], data["dtype"]).reshape(data["shape"])
    if "$genome" in data:
        genome = genome_from_json(data["$genome"], len(problem.inputs), problem.space.primitives)
        problem.validate(genome)
        return genome
    return data
