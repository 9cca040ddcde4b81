"""A record of a search that forgets nothing worth keeping."""

from typing import Any

import numpy as np
from pymoo.util.archive import Archive

from pymoo_trees.kernels.runtime.workspace import FAILED


class FrontArchive(Archive):
    """The feasible individual with the least error ever seen at each size, smallest first.

    Give it to any algorithm as `archive`. `Front.from_result` then draws on it as well as on the last population.
    """

    def _find_opt(self, sols: Any) -> Any:
        best: dict[float, Any] = {}
        for one in sols.tolist():
            error = one.data["error"]
            size = one.data["size"]
            is_better = error < (best[size].data["error"] if size in best else FAILED)
            if is_better and (not len(one.G) or one.feas):
                best[size] = one
        return [best[size] for size in sorted(best)]

    def add(self, sols: Any) -> "FrontArchive":
        return type(self)(self._find_opt(np.concatenate([np.asarray(self), np.asarray(sols)])))
