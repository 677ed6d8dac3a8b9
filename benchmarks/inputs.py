"""Generated inputs: a history, a repository, and replies of many shapes."""

import json
import os
import random
import re
import subprocess
from pathlib import Path
from uuid import uuid4

PARAGRAPHS = (
    "The **cache** is keyed by path, so a rename *probably* misses it. See `store.get()` and [the notes](notes.md).",
    "## Что делать\n\n1. Сначала проверьте индекс.\n2. Затем **перезапустите** службу.",
    "索引没有被使用,因为查询对这一列调用了函数。**建议**建立表达式索引。",
    "```python\nfor row in rows:\n    total += row.price * row.count\n```",
    "| Größe | Zeit |\n|---|---|\n| 10 | 3 ms |\n| 1000 | 40 ms |",
    "> لا يكفي النسخ المتطابق وحده للحماية من الحذف.",
)


def long_reply(seed, paragraphs):
    return "\n\n".join(random.Random(seed).choices(PARAGRAPHS, k=paragraphs))


def write_repository(folder, files):
    code, rng = Path(json.__file__).with_name("decoder.py").read_text(), random.Random(0)
    for number in range(files):
        (path := Path(folder, f"package{number % 20}/module{number % 250}/file{number}.py")).parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text(f"# {number}\n{code[: rng.randrange(len(code))]}")
    subprocess.run(["git", "init", "-q", folder], check=True)


def write_history(folder, gigabytes):
    """Sessions of five prompts in 30 projects. As in real ones, most bytes are tool results; 3% are replies."""
    rng, folder = random.Random(0), Path(folder)
    code = Path(json.__file__).with_name("decoder.py").read_text()
    words = sorted(set(re.findall(r"[a-z]{3,}", Path(os.__file__).read_text())))
    folder.mkdir()
    size = 0
    while size < gigabytes * 1e9:
        rows, about = [], {"cwd": f"/code/{rng.randrange(30)}", "timestamp": "2026-03-01T12:00:00Z"}
        for _ in range(5):
            rows.append(("user", "Explain " + " ".join(rng.choices(words, k=rng.randrange(3, 80)))))
            for _ in range(8):
                reply = "\n".join(f"- **{rng.choice(words)}** {' '.join(rng.choices(words, k=12))}" for _ in range(2))
                rows.append(("assistant", [{"type": "text", "text": reply}]))
                rows.append(("assistant", [{"type": "tool_use", "name": "Read", "input": {"file_path": "a.py"}}]))
                rows.append(("user", [{"type": "tool_result", "content": code[: rng.randrange(len(code))]}]))
        lines = (
            json.dumps({"type": kind, "uuid": uuid4().hex, "message": {"model": "m", "content": content}} | about)
            for kind, content in rows
        )
        size += (folder / f"{uuid4()}.jsonl").write_text("\n".join(lines))
