"""Whether this machine can confine a shell command."""

import shutil
import subprocess
import sys
from functools import cache

BUBBLEWRAP = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all", "--die-with-parent"]


@cache
def why_no_sandbox() -> str | None:
    if sys.platform == "darwin":
        return None if shutil.which("sandbox-exec") else "sandbox-exec is missing"
    if missing := [name for name in ("bwrap", "socat") if not shutil.which(name)]:
        return f"{' and '.join(missing)} not found; install the packages bubblewrap and socat"
    trial = subprocess.run([*BUBBLEWRAP, "true"], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return f"bubblewrap can't start ({trial.stderr.strip()}); allow it user namespaces" if trial.returncode else None
