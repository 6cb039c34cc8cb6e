"""A project with one of everything that can be loosened."""

import json
import sys

from tests.gate.shop import ADAPTER, AGENT, HOLDOUT, PROBE, PROMPT

REFUND = """\
- id: refund
  input: When will I see my refund money
  require_text: 30 days
  forbid_text: instant refund
  k: 2
"""
PARCEL = """\
- id: parcel
  input: Where has my parcel got to
  given: {tier: gold}
  tools: {track: {result: late}}
  python: checks:is_polite
  expr: size(text) < 200 && turn == 1
"""
TALK = """\
- id: talk
  skip: the agent has no state yet
  input: Hello
  require_text: Hello
- id: ledger
  turns:
    - {input: Pay, state: {paid: {$lte: 100}, order: {id: 7}}}
    - {input: Again, require_action: [pay, pay], forbid_action: {name: wipe, status: ok}}
"""
SETTINGS = f"""\
sources = ["prompt.txt", "agent.py"]
min_pass_rate = {{ dev = 0.6 }}
max_error_rate = 0.4
{ADAPTER}[mutation]
min_score = 0.5
[coverage]
"state.tier" = ["gold", "tin"]
[gate]
base = "trunk"
[[gate.check]]
name = "no-todo"
type = "pattern"
files = ["*.py", "*.txt"]
regex = "TODO"
[[gate.check]]
name = "tests"
type = "command"
run = {json.dumps([sys.executable, "verify.py"])}
"""
RULES = "invariants: [{id: no-promises, when: turn > 0, forbid_text: instant}]"
FILES = {
    "evalkit.toml": SETTINGS,
    "agent.py": AGENT,
    "prompt.txt": PROMPT,
    "checks.py": "from words import NICE\ndef is_polite(turn):\n    return NICE in turn['text']\n",
    "words.py": "NICE = 'parcel'\n",
    "verify.py": "assert '30 days' in open('prompt.txt').read()\n",
    "cases/dev/cases.yaml": REFUND + PARCEL + TALK,
    "cases/holdout/cases.yaml": HOLDOUT,
    "cases/invariants.yaml": RULES,
    "probes/faults.yaml": PROBE,
    "NOTES.md": "Replies come from `agent.py · def answer`.\n",
    "MORE.md": "See `agent.py · def reply`.\n",
    ".gitignore": "__pycache__/\n",
}
