"""The probability of each whole tool name, read along the tree of the names' tokens."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from harness.prompts.naming import Path


def name_probabilities(
    paths: Mapping[str, Path],
    logits_after: Callable[[Path], NDArray[np.float32]],
    floors: Mapping[str, float],
) -> tuple[dict[str, float], float]:
    """The names that were followed to their end, and the probability of the branches that were not.

    No path may begin with another. A branch is left once it is under the floor of every name in it.
    """
    found: dict[str, float] = {}

    def follow(path: Path, names: list[str], probability: float) -> float:
        if paths[names[0]] == path:
            found[names[0]] = probability
            return 0.0
        if probability < min(floors[name] for name in names):
            return probability
        logits = logits_after(path).astype(np.float64)
        weights = np.exp(logits - logits.max())
        weights *= probability / weights.sum()
        branches = defaultdict(list)
        for name in names:
            branches[paths[name][len(path)]].append(name)
        # Depth first, so that each step extends the sequence that the engine holds or cuts it back.
        return sum(follow((*path, token), below, float(weights[token])) for token, below in branches.items())

    return found, follow((), list(paths), 1.0)
