# Runs an experiment afresh each week, since a new model can change what a rule does. Copy this to .github/workflows/.
name: Weekly bench
on:
  schedule:
    - cron: "17 3 * * 6"
  workflow_dispatch:
permissions:
  contents: read

jobs:
  bench:
    runs-on: ubuntu-24.04 # pinned: the sandbox depends on its AppArmor rules
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v7
        with:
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
      - name: Run and judge
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: bench run bench/weekly.yaml --judge --yes --until 280m
      - name: Report
        if: ${{ !cancelled() }}
        run: |
          bench report
          cat reports/*/summary.md >> "$GITHUB_STEP_SUMMARY"
      # The full report quotes prompts and transcripts, so it is kept only where the repository is private.
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && github.event.repository.private }}
        with:
          name: report
          path: reports/
