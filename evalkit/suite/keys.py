"""The keys that case files may use."""

from evalkit.assertions.registry import KINDS

TURN_KEYS = ("input", "tools", "http", "model", "expected", *KINDS)
CASE_KEYS = (
    "id",
    "origin",
    "tags",
    "split",
    "skip",
    "k",
    "min_pass",
    "given",
    "workspace",
    "turns",
    "user",
    "invariants_only",
    "allow_decoys",
    "allow_leak",
    *TURN_KEYS,
)
INVARIANT_KEYS = ("id", "says", "when", "each", "at", "max_violation_rate", "trusts_model", *KINDS)
FILE_KEYS = ("defaults", "cases", "invariants")
STUB_KEYS = ("status", "result", "args", "optional")
HTTP_STUB_KEYS = ("status", "json", "text", "headers")
ANSWER_KEYS = ("say", "call", "json", "cut", "status", "raw", "when")
CALL_KEYS = ("name", "args", "raw", "unoffered")
USER_KEYS = ("opening", "answers", "goal", "persona", "until", "max_turns")
USER_ANSWER_KEYS = ("when", "say")
SAYABLE = frozenset(
    (
        *CASE_KEYS,
        *FILE_KEYS,
        *INVARIANT_KEYS,
        *STUB_KEYS,
        *HTTP_STUB_KEYS,
        *ANSWER_KEYS,
        *CALL_KEYS,
        *USER_KEYS,
        "an answer",
        "a call",
        "a case",
        "a turn",
        "a tag",
        "a tool stub",
        "an http stub",
    )
)
"""The words that a problem in a holdout case may use. Any other key may be part of an input."""
