"""What Claude Code leaves in the user's own config folder even when it keeps no transcript."""

import re
from pathlib import Path


def project_folder(config: Path, workspace: Path) -> Path:
    """Return the folder where Claude Code puts large tool results and notes on subagents."""
    return config / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(workspace))
