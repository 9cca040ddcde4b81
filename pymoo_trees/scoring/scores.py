"""What problems and algorithms record of individuals."""

import numpy as np

Scores = dict[str, np.ndarray]
"""What pymoo stores on individuals, with a row for each: F and G, "error", "size" and whatever operators can use."""

FINALISTS = "finalists"  # the key in `algorithm.data` for genomes that left the population but belong in the front
FINALISTS_SCORES = "finalists_scores"  # the key for their F and violation, where a simulation gave those
PROPOSAL_DEPTH = "proposal_depth"  # the key for how hard the proposers worked for this run, or None if they did not
MIGRANTS = "migrants"  # the key for the formulas that islands have proposed
