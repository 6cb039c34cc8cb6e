# `system` runs the evalkit that is on the PATH. An environment of pre-commit's own would lack the
# agent's dependencies. docs/ci.md shows how to use these hooks.

- id: evalkit-run
  name: evalkit run
  description: Check the agent against the dev cases.
  entry: evalkit run
  language: system
  stages: [pre-commit, pre-merge-commit, manual]
  always_run: true
  pass_filenames: false

- id: evalkit-evidence
  name: evalkit evidence
  description: Check the citations of code in the Markdown files that changed.
  entry: evalkit evidence
  language: system
  stages: [pre-commit, pre-merge-commit, manual]
  types: [markdown]
  require_serial: true

- id: evalkit-gate
  name: evalkit gate
  description: Run every check, and say whether this may be delivered.
  entry: evalkit gate
  language: system
  stages: [pre-push, manual]
  always_run: true
  pass_filenames: false
