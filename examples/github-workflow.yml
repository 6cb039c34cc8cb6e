# Copy this to .github/workflows/evalkit.yml, and set the repository variable EVALKIT_SOURCE.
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
          fetch-depth: 0  # pinned citations and `mutation.since` read the history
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
        run: evalkit gate
        # env:
        #   OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}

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
