"""Keeps the personal details and synced skills of the user's account out of runs."""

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
REQUIRED_FIELDS = {"billingType": "", "accountCreatedAt": "", "subscriptionCreatedAt": "", "ccOnboardingFlags": {}}
PERSONAL_FIELDS = ("emailAddress", "displayName", "fullName", "organizationName")


def write_profile(config: Path, users_state: Path) -> None:
    """Give a run's config folder the account's profile without its e-mail address, which the model would be told."""
    profile = REQUIRED_FIELDS | _profile(users_state) | {"profileFetchedAt": round(time.time() * 1000)}
    config.mkdir(parents=True, exist_ok=True)
    (config / ".claude.json").write_text(json.dumps({"oauthAccount": profile}))


@cache
def _profile(state: Path) -> dict[str, Any]:
    """Read the account's profile, without its personal fields."""
    with suppress(InputError):
        profile = read_claude_json(state).get("oauthAccount") or {}
        return {key: value for key, value in profile.items() if key not in PERSONAL_FIELDS and value is not None}
    return {}
