"""What the analysis needs from a design that can stop early."""

from typing import Protocol

from bench.analysis.inference.contrast import Contrast
from bench.analysis.summary.experiment import StoppingSummary


class StoppingRule(Protocol):
    @property
    def is_over(self) -> bool:
        """Whether every variant has stopped."""

    def adjusted(self, contrast: Contrast) -> Contrast:
        """Make a variant's p and interval allow for the checks that were made along the way."""

    def as_decided(self, contrast: Contrast, *, is_exploratory: bool) -> Contrast:
        """Hold a variant's contrast on the primary metric to what was decided when it stopped."""

    def summary(self) -> StoppingSummary: ...
