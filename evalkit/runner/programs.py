"""Runs a project's build or test command, in the sandbox if it runs in a scratch copy."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from evalkit.core import secrets
from evalkit.core.errors import Refused
from evalkit.core.wording import clip
from evalkit.system.cleanup import COPY_VARIABLE
from evalkit.system.processes import CommandResult, run_command
from evalkit.system.sandbox import Sandbox, SandboxSettings, why_unavailable

CHECK_TABLE = "gate.check.sandbox"
# How programs report the kernel's refusal, of which evalkit is not told.
DENIED = re.compile(r"\bEACCES\b|\[Errno 13\]|/.*: [Pp]ermission denied$|connect: [Pp]ermission d")


def run_in(
    folder: Path,
    command: Sequence[str],
    env: dict[str, str],
    seconds: float,
    setting: bool | SandboxSettings,
    table: str,
) -> CommandResult:
    """Runs a command to its end. `table` is where its sandbox's `setting` stands."""
    home = env.get(COPY_VARIABLE)
    if not home or setting is False:
        return run_command(command, folder, env, seconds)
    if cause := why_unavailable():
        owner = table.removesuffix(".sandbox")
        raise Refused(f"{cause}; to run without one, set sandbox = false in [{owner}]")
    from evalkit.tap.forward import run_sandboxed

    sandbox = Sandbox.of(setting, "/" / folder.relative_to(home), home, table)
    done = run_sandboxed(command, folder, env, seconds, sandbox)
    lines = [] if done.succeeded or done.refused else secrets.hide(done.output).splitlines()
    if line := next((line.strip() for line in lines if DENIED.search(line[:1000])), None):
        advice = f"if the sandbox did that, add to `paths` or `hosts` in [{table}]"
        return replace(done, refused=(f"access was denied ({clip(line, 200)}); {advice}",))
    return done
