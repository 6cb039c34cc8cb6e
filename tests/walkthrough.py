"""Follows a Markdown page as a reader would, and checks what the page says will happen.

A fenced block is a step if it is one of these; all others are left alone.

- After a line `<!-- file: PATH -->`: the whole of that file.
- After a line `<!-- edit: PATH -->`: a diff of one hunk, whose old lines occur once in the file.
- Of the language `console`: each `$ command` runs in bash, and must exit 0, or as its comment
  `# exits N` says. The lines under it are its whole stdout, less blank lines; `...` stands for
  any text, or alone on a line for any lines. With no lines, the output is not checked.
  `$ cd FOLDER` holds for the later steps.
"""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

from markdown_it import MarkdownIt

ON_PATH = {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])}
"""As if the environment that runs the tests were activated."""

_AUTHOR = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "test"), ("EMAIL", "test@example.invalid"))
}
_MARKER = re.compile(r"<!-- (file|edit): (\S+) -->\s*")


def follow(page, project):
    """Takes the page's steps in the project's folder, and returns the commands that it ran."""
    folder, ran = project.root, []
    tokens = MarkdownIt().parse(Path(page).read_text(encoding="utf-8"))
    for before, token in zip([None, *tokens], [*tokens, None], strict=True):
        marker = before and before.type == "html_block" and _MARKER.fullmatch(before.content)
        if marker:
            assert token and token.type == "fence", f"{page}: no block follows {marker[0]}"
            _change(folder / marker[2], marker[1], token.content)
        elif token and token.type == "fence" and token.info == "console":
            stray, *steps = re.split(r"^\$ ", token.content, flags=re.MULTILINE)
            assert not stray, f"{page}:{token.map[0] + 1}: a console block starts with `$ `"
            for command, *stated in map(str.splitlines, steps):
                _run(command, stated, folder, project.environment(ON_PATH | _AUTHOR))
                folder = folder / command[3:] if command.startswith("cd ") else folder
                ran.append(command)
    assert ran, f"{page} has no command to run"
    return ran


def _change(path, kind, content):
    if kind == "edit":
        lines = content.splitlines()
        old, new = ("".join(f"{row[1:]}\n" for row in lines if row[:1] != sign) for sign in "+-")
        text = "\n" + path.read_text(encoding="utf-8")
        assert text.count("\n" + old) == 1, f"{path.name} must hold this once:\n{old}"
        content = text.replace("\n" + old, "\n" + new)[1:]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content, encoding="utf-8")


def _run(command, stated, folder, env):
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    story = f"$ {command}\nexit {done.returncode}\n{done.stdout}{done.stderr}"
    code = re.search(r"# exits (\d+)$", command)
    assert done.returncode == (int(code[1]) if code else 0), story
    pattern = "".join(
        r"(?:.*\n)*" if row == "..." else ".*".join(map(re.escape, row.split("..."))) + "\n"
        for row in _rows(stated)
    )
    seen = "".join(f"{row}\n" for row in _rows(done.stdout.splitlines()))
    assert not pattern or re.fullmatch(pattern, seen), "\n".join(["stated:", *stated, story])


def _rows(lines):
    return [line.rstrip() for line in lines if line.strip()]
