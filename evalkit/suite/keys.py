"""The keys that case files may use."""

TEXT_KEYS = ("require_text", "forbid_text", "require_prompt", "forbid_prompt")
PATH_KEYS = ("state", "trace")
ASSERTION_KEYS = (
    *TEXT_KEYS,
    *PATH_KEYS,
    "json",
    "schema",
    "require_action",
    "forbid_action",
    "action",
    "expr",
    "python",
    "judge",
    "builtin",
)
TEXT_MATCHER_KEYS = (
    "contains",
    "word",
    "equals",
    "number",
    "regex",
    "any",
    "case_sensitive",
    "times",
)
TURN_KEYS = ("input", "tools", "expected", *ASSERTION_KEYS)
CASE_KEYS = (
    "id",
    "origin",
    "tags",
    "split",
    "skip",
    "k",
    "min_pass",
    "given",
    "turns",
    "invariants_only",
    "allow_decoys",
    "allow_leak",
    *TURN_KEYS,
)
INVARIANT_KEYS = ("id", "says", "when", "each", "at", "max_violation_rate", *ASSERTION_KEYS)
FILE_KEYS = ("defaults", "cases", "invariants")
STUB_KEYS = ("status", "result", "args")
