# Compares a pull request's CLAUDE.md with that of the branch it would join. Copy this to .github/workflows/.
name: CLAUDE.md
on:
  pull_request:
    paths: [CLAUDE.md, "bench/**"]
permissions:
  contents: read
concurrency:
  group: bench-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    # An experiment can run commands, and a fork gets no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04 # pinned: the sandbox depends on its AppArmor rules
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # so that origin/main is there
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - name: Install bench and the sandbox
        env:
          BENCH_SOURCE: ${{ vars.BENCH_SOURCE }} # what pip installs, such as git+https://…@COMMIT
        run: |
          sudo apt-get update && sudo apt-get install -y bubblewrap socat
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          pip install "$BENCH_SOURCE"
      - name: Run
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: bench run bench/gate.yaml --yes --until 50m # add --judge for a judged primary metric
      - name: Gate
        run: bench report --fail-on-regression
      - name: Show the verdicts
        if: always()
        run: cat reports/*/summary.md >> "$GITHUB_STEP_SUMMARY"
