"""The bundled Claude Code with no bench around it, and a way to compare its requests with those of a run."""

import json
import os
import re
import subprocess
from pathlib import Path

from bench.agents.claude_code.files import executable

MODEL = "claude-sonnet-5"
# All of bench's own settings that change a request, apart from the sandbox. docs/isolation.md lists them too.
BENCHS_OWN = {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
STARTED_BY_THE_SDK = {"CLAUDE_CODE_ENTRYPOINT": "sdk-py"}
UNSANDBOXED = {"model": MODEL, "sandbox": False}


def claude(*arguments, **options):
    env = os.environ | BENCHS_OWN | STARTED_BY_THE_SDK
    return subprocess.run([executable(), *arguments], env=env, capture_output=True, text=True, timeout=120, **options)


def ask_bare(prompt, workspace, mode="acceptEdits"):
    """Send one prompt to Claude Code, with the home folder's own ~/.claude."""
    flags = ["--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json", f"--model={MODEL}"]
    message = {"type": "user", "message": {"role": "user", "content": prompt}}
    return claude(*flags, f"--permission-mode={mode}", input=json.dumps(message) + "\n", cwd=workspace)


def comparable(request, workspace):
    """Return a request's lines, without ids and with no file's folder."""
    parts = [json.dumps(tool, indent=1) for tool in request["tools"]]
    parts += [block["text"] for block in request["system"] if not block["text"].startswith("x-anthropic-billing")]
    for message in request["messages"]:
        blocks = [{"text": message["content"]}] if isinstance(message["content"], str) else message["content"]
        parts += [message["role"], *(block["text"] for block in blocks)]
    parts += [json.dumps(request.get(key)) for key in ("model", "max_tokens", "thinking", "output_config")]
    text = "\n".join(parts).replace(str(workspace), "WORKSPACE").replace("\r", "")
    text = text.replace("\nLSP\n", "\n")  # listed only if a language server has started in time
    text = re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "ID", text)
    text = re.sub(r"(?<=@)[\w./~-]*/", "", text)  # an import may point at a copy
    folders = rf"(?:{re.escape(str(Path.home()))}|/\S*/bench-\d+/\w+/\w+|/Users/[\w.-]+|/home/[\w.-]+|~|\$HOME)"
    return re.sub(rf"{folders}/(?:[\w.@-]+/)*", "", text).splitlines()
