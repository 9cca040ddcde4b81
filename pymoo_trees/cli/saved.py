"""The model that `predict` and `export` are pointed at."""

from pathlib import Path
from typing import Any

from pymoo_trees.cli.terminal import tell
from pymoo_trees.errors import InputError


def saved_files(path: Path) -> list[Path]:
    """What `path` stands for, if it is a fit's folder."""
    return [path, path / "model.json", path / "front.json"]


def load_saved(path: Path, select: str | None, index: int | None, whole_front: bool = False) -> Any:
    """A model, or a member of a front, or with `whole_front` the front itself if no member is asked for."""
    from pymoo_trees import Model, load

    wants_member = select is not None or index is not None
    if select is not None and index is not None:
        raise InputError("Choose with --select or with --index, not both.")
    if path.is_dir():
        path /= "front.json" if wants_member and (path / "front.json").exists() else "model.json"
    saved = load(path)
    if isinstance(saved, Model):
        if wants_member:
            raise InputError(f"{path} holds one model. --select and --index choose from a front, such as front.json.")
        return saved
    if whole_front and not wants_member:
        return saved
    if index is not None:
        if index >= len(saved):
            raise InputError(f"There is no model {index}: the front's models are numbered 0 to {len(saved) - 1}.")
        return saved[index]
    model = saved.best(select := select or "description_length")
    tell(f"Using model {saved.index(model)} of the front, by the rule {select!r}.")
    return model
