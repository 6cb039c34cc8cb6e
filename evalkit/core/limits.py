"""The limits that the manual states. Input past one is refused, or makes its trial an error."""

MAX_FILE_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 100
MAX_ALIAS_NODES = 5_000_000
MAX_REPLY_BYTES = 16 * 1024 * 1024
MAX_REQUEST_BYTES = 64 * 1024 * 1024
"""To a model, through the tap."""
MAX_K = 10_000
PATTERN_SECONDS = 1.0
MAX_TOOL_CALLS = 10_000
"""In one turn. An agent that loops on a stub would otherwise fill memory until its time-out."""
TOO_LARGE = f"the reply is over the limit of {MAX_REPLY_BYTES // 2**20} MB"
