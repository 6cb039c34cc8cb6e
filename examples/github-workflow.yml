# format: 1
# Say where evalkit comes from, in EVALKIT_SOURCE below or in the repository variable of that name.
name: evalkit

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the base, pinned citations and `mutation.since` need the history
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install
        env:
          # git+URL@TAG, or a path. The name `evalkit` on PyPI belongs to an unrelated package.
          EVALKIT_SOURCE: ${{ vars.EVALKIT_SOURCE }}
        run: |
          pip install "${EVALKIT_SOURCE:?set this repository variable to the git URL of evalkit}"
          # Install the agent's own dependencies here, as in: pip install -e .

      # It annotates the failing lines and writes the job's summary by itself.
      - name: Gate
        env:
          BASE: ${{ github.base_ref }}  # the branch that a pull request goes into; empty on a push
          # OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: evalkit gate ${BASE:+--base "origin/$BASE"}

      - name: Report
        if: ${{ !cancelled() }}
        run: |
          evalkit report --format html -o reports/report.html
          evalkit report --format md -o reports/report.md
          evalkit report --format junit -o reports/report.xml

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: evalkit-report
          path: reports/report.*
