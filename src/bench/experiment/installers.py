"""Which command installs a project's dependencies, by its lock files."""

from collections.abc import Container

# For each language, its lock files and what installs from them. The first that is there counts.
INSTALLERS = (
    {
        "uv.lock": "uv sync",
        "poetry.lock": "poetry install",
        "pdm.lock": "pdm install",
        "Pipfile.lock": "pipenv sync --dev",
        "requirements.txt": "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
    },
    {
        "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
        "yarn.lock": "yarn install --frozen-lockfile",
        "bun.lock": "bun install --frozen-lockfile",
        "bun.lockb": "bun install --frozen-lockfile",
        "package-lock.json": "npm ci",
    },
    {"go.sum": "go mod download"},
    {"Cargo.lock": "cargo fetch"},
    {"pom.xml": "mvn --batch-mode --quiet test -Dmaven.test.failure.ignore"},  # only a test run fetches its runner
    {"Gemfile.lock": "bundle config set --local path vendor/bundle && bundle install"},
    {"composer.lock": "composer install"},
)


def guess_setup(names: Container[str]) -> dict[str, str]:
    """Map the lock file of each language among a project's top-level `names` to the command that installs from it."""
    commands = {}
    for language in INSTALLERS:
        for lock_file, command in language.items():
            if lock_file in names:
                commands[lock_file] = command
                break
    return commands
