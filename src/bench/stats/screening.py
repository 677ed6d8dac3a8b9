"""Screening many rules at once with an orthogonal two-level design."""

import math
import random
from dataclasses import dataclass, replace
from functools import cache
from itertools import count

import numpy as np
from numpy.typing import NDArray

from bench.stats.comparison import Estimate, Scores, estimate

Switches = NDArray[np.bool_]  # a row for each run, and a column for each rule: whether it is on


@cache
def _hadamard(order: int) -> NDArray[np.int64] | None:
    """By Paley's two constructions, and by doubling. They miss few multiples of four, the first being 52."""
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
            core[0, 0], identity = 0, np.eye(prime + 1, dtype=np.int64)
            if prime == order - 1:
                core[1:, 0] = -1
                return np.asarray(core + identity)
            if prime % 4 == 1:
                return np.asarray(np.kron(core, double) + np.kron(identity, [[1, -1], [-1, -1]]))
    return None if (half := _hadamard(order // 2)) is None else np.asarray(np.kron(half, double))


def rows_for(rules: int) -> int:
    return next(order for order in count(rules + 1) if _hadamard(order) is not None)


def design(rules: int, rng: random.Random) -> Switches:
    """One prompt's runs. Drawing columns and polarity afresh keeps an interaction from passing for a third rule."""
    matrix = _hadamard(rows := rows_for(rules))
    assert matrix is not None
    columns = (matrix * matrix[:, :1])[:, rng.sample(range(1, rows), rules)]
    switches: Switches = columns * [rng.choice((-1, 1)) for _ in range(rules)] > 0
    return switches[rng.sample(range(rows), rows)]


@dataclass(frozen=True)
class Screened:
    estimates: list[Estimate]  # each rule's: on, less off
    sd: float  # of runs under one configuration; with the rules' effects left in, one large effect would widen margins
    noise: float  # the variance between runs of one prompt, likewise


def screen(scores: Scores, switches: Switches, *, counted: bool = False) -> Screened:
    prompts, values = scores.prompts, scores.values
    estimates = [
        estimate(Scores(prompts[~on], values[~on]), Scores(prompts[on], values[on]), counted=counted)
        for on in switches.T
    ]
    if not len(values):
        return Screened(estimates, 0, 0)
    rest = values - switches @ np.array([one.difference or 0 for one in estimates])
    sd = math.sqrt(float(((rest - rest.mean()) ** 2).sum()) / max(len(rest) - 1 - len(estimates), 1))
    sd = sd if sd > 1e-12 * float(np.abs(values).max()) else 0
    freedom = len(rest) - len(np.unique(prompts))
    noise = (Scores(prompts, rest).noise() or 0) * freedom / max(freedom - len(estimates), 1)
    return Screened([replace(one, pooled_sd=sd) for one in estimates], sd, noise)
