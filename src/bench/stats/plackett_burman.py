"""Screening many rules at once with an orthogonal two-level design."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count

import numpy as np
from numpy.typing import NDArray

from bench.stats.paired import Scores, sum_of_squares

Switches = NDArray[np.bool_]  # a row for each run, and a column for each rule: whether it is on


@cache
def _hadamard(order: int) -> NDArray[np.int64] | None:
    """Build a Hadamard matrix, by Paley's constructions or by doubling. The first multiple of four they miss is 52."""
    double = np.array([[1, 1], [1, -1]])
    if order == 2:
        return double
    if order % 4:
        return None
    for prime in (order - 1, order // 2 - 1):
        if prime > 2 and all(prime % factor for factor in range(2, math.isqrt(prime) + 1)):
            squares = {number**2 % prime for number in range(prime)}
            signs = np.array([0, *(1 if number in squares else -1 for number in range(1, prime))])
            core = np.pad(signs[np.subtract.outer(range(prime), range(prime))], (1, 0), constant_values=1)
            core[0, 0] = 0
            identity = np.eye(prime + 1, dtype=np.int64)
            if prime == order - 1:
                core[1:, 0] = -1
                return np.asarray(core + identity)
            if prime % 4 == 1:
                return np.asarray(np.kron(core, double) + np.kron(identity, [[1, -1], [-1, -1]]))
    half = _hadamard(order // 2)
    return None if half is None else np.asarray(np.kron(half, double))


def rows_for(rules: int) -> int:
    return next(order for order in count(rules + 1) if _hadamard(order) is not None)


def design(rules: int, rng: random.Random) -> Switches:
    """Draw one prompt's runs. Fresh columns and polarity keep an interaction from passing for a third rule."""
    rows = rows_for(rules)
    matrix = _hadamard(rows)
    assert matrix is not None
    columns = (matrix * matrix[:, :1])[:, rng.sample(range(1, rows), rules)]
    switches: Switches = columns * [rng.choice((-1, 1)) for _ in range(rules)] > 0
    return switches[rng.sample(range(rows), rows)]


@dataclass(frozen=True)
class Residual:
    """How runs vary once the rules' effects are taken out. Left in, one large effect would widen every margin."""

    sd: float  # of runs under one configuration
    noise: float  # the variance between runs of one prompt


def residual(scores: Scores, switches: Switches, effects: Sequence[float]) -> Residual:
    if not len(scores.values):
        return Residual(0, 0)
    rest = scores.values - switches @ np.array(effects)
    sd = math.sqrt(sum_of_squares(rest) / max(len(rest) - 1 - len(effects), 1))
    if sd <= 1e-12 * float(np.abs(scores.values).max()):
        sd = 0
    freedom = len(rest) - len(np.unique(scores.prompts))
    noise = (Scores(scores.prompts, rest).noise() or 0) * freedom / max(freedom - len(effects), 1)
    return Residual(sd, noise)
