"""The scripts that a variant's hooks and MCP servers run in place. Editing one changes the variant."""

import json
import os
import re
from pathlib import Path

from bench.content.files import digest_of, locate
from bench.experiment.model import Variant

SCRIPT = re.compile(r"(?<![\w>}./-])(?:~|\$HOME|\$\{HOME\})?/[\w./@+-]+\.(?:py|sh|bash|js|mjs|cjs|ts|rb)\b")


def scripts_of(variant: Variant) -> list[str]:
    """List a digest of each script. Other files don't count: they may be data that a server changes as it runs."""
    names = SCRIPT.findall(json.dumps([variant.settings.get("hooks"), variant.mcp_servers], ensure_ascii=False))
    servers = [server for server in variant.mcp_servers.values() if isinstance(server, dict)]
    arguments = [word for server in servers for word in server.get("args") or ()]
    names += [word for word in map(str, arguments) if SCRIPT.fullmatch(word.replace(" ", "_"))]
    paths = {locate(re.sub(r"^\$\{?HOME\}?", "~", name), Path("/")) for name in names}
    return sorted(digest_of(path.read_bytes()) for path in paths if os.access(path, os.R_OK) and path.is_file())
