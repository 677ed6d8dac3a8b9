"""An experiment with every path, import and `extends` resolved: what a batch freezes."""

from bench.experiment.model.ablation import (
    PRUNED,
    SCREENING,
    WHOLE,
    Ablation,
    AblationUnit,
    Confirmation,
    DesignRow,
    InstructionFile,
)
from bench.experiment.model.base import PLACEHOLDER, Frozen
from bench.experiment.model.experiment import Experiment, SecretSource, SpendLimits
from bench.experiment.model.prompt import Dependencies, HarborTask, Prompt, Solution, Workspace
from bench.experiment.model.scoring import (
    Check,
    Dimension,
    JudgeConfig,
    JudgeModel,
    LoadedFunction,
    Metric,
    PythonFunction,
    Rubric,
    Scoring,
    Setpoints,
)
from bench.experiment.model.variant import UNNAMED_MODEL, AgentConfig, Variant

__all__ = [
    "PLACEHOLDER",
    "PRUNED",
    "SCREENING",
    "UNNAMED_MODEL",
    "WHOLE",
    "Ablation",
    "AblationUnit",
    "AgentConfig",
    "Check",
    "Confirmation",
    "Dependencies",
    "DesignRow",
    "Dimension",
    "Experiment",
    "Frozen",
    "HarborTask",
    "InstructionFile",
    "JudgeConfig",
    "JudgeModel",
    "LoadedFunction",
    "Metric",
    "Prompt",
    "PythonFunction",
    "Rubric",
    "Scoring",
    "SecretSource",
    "Setpoints",
    "Solution",
    "SpendLimits",
    "Variant",
    "Workspace",
]
