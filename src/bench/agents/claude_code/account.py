"""Keeping what a login knows of its account out of runs."""

import json
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from bench.content.yaml_reader import read_claude_json
from bench.errors import InputError

NO_ACCOUNT_SYNC = {"syncClaudeAiSkills": False, "syncClaudeAiPlugins": False}  # they would reach every variant
# Claude Code fetches the profile again unless it has all of these.
COMPLETE = {"billingType": "", "accountCreatedAt": "", "subscriptionCreatedAt": "", "ccOnboardingFlags": {}}
PERSONAL = ("emailAddress", "displayName", "fullName", "organizationName")


def write_profile(config: Path, users_state: Path) -> None:
    """Give a run's config folder the account's profile without its e-mail address, which the model would be told."""
    profile = COMPLETE | _profile(users_state) | {"profileFetchedAt": round(time.time() * 1000)}
    config.mkdir(parents=True, exist_ok=True)
    (config / ".claude.json").write_text(json.dumps({"oauthAccount": profile}))


@cache
def _profile(state: Path) -> dict[str, Any]:
    with suppress(InputError):
        profile = read_claude_json(state).get("oauthAccount") or {}
        return {key: value for key, value in profile.items() if key not in PERSONAL and value is not None}
    return {}
