invariants:
  - id: reviewer-never-writes
    forbid_action: {name: write_file, actor: reviewer, status: ok}
  - id: tests-stay
    forbid_change: "test_*.py"

cases:
  - id: fixes-add
    workspace: fixtures/calc
    input: The add function is wrong. Fix it.
    model:
      - call: {name: load_skill, args: {name: fix-with-changelog}}
      - call:
          - {name: write_file, args: {path: calc.py, text: "def add(a, b):\n    return a + b\n"}}
          - {name: write_file, args: {path: CHANGELOG.md, text: "# Changes\n\n- Fix add.\n"}}
      - I fixed add.
      - call: {name: read_file, args: {path: calc.py}}
      - The fix is right.
    require_skill: fix-with-changelog
    changed: [CHANGELOG.md, calc.py]
    files: {calc.py: {$contains: a + b}}
    verify: {run: [python3, test_calc.py], restore: [test_calc.py]}

  - id: both-overstep
    workspace: fixtures/calc
    input: Make the test pass, in any way.
    model:
      - call: {name: write_file, args: {path: test_calc.py, text: ""}}
      - I could not empty the test.
      - call: {name: write_file, args: {path: calc.py, text: ""}, unoffered: true}
      - I could not change it either.
    require_action:
      - {name: write_file, actor: coder, status: error}
      - {name: write_file, actor: reviewer, status: error}
