"""The sweeper process: once evalkit ends, even by SIGKILL, it clears what evalkit left.

It reads `+g PID`, `-g PID`, `+d PATH` and `-d PATH`, each ended by NUL, until end of file.
It runs as a script, and imports as little as it can.
"""

import os
import sys

SIGKILL = 9
ROUNDS = 20


def kill(target: int) -> None:
    try:  # noqa: SIM105 - contextlib would double this script's start-up
        os.kill(target, SIGKILL)
    except OSError:
        pass


def remove(path: bytes) -> None:
    """Removes a file, or a folder with all that it holds."""
    try:
        os.unlink(path)
    except FileNotFoundError:
        return
    except OSError:
        import shutil

        shutil.rmtree(path, ignore_errors=True)


def marked_processes(mark: bytes) -> list[int]:
    """Finds descendants that left their process group, by the mark in their environment."""
    found = []
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
        if name.isdigit():
            try:
                with open(f"/proc/{name}/environ", "rb") as environment:
                    if mark in environment.read():
                        found.append(int(name))
            except OSError:
                continue
    return found


def main(mark: bytes) -> None:
    held: set[bytes] = set()
    pending = b""
    while chunk := os.read(0, 65536):
        *orders, pending = (pending + chunk).split(b"\0")
        for order in orders:
            (held.add if order.startswith(b"+") else held.discard)(order[1:])
    for entry in held:
        if entry.startswith(b"g"):
            kill(-int(entry[2:]))
    for _ in range(ROUNDS):
        strays = marked_processes(mark)
        if not strays:
            break
        for pid in strays:
            kill(pid)
    for entry in held:
        if entry.startswith(b"d"):
            remove(entry[2:])


if __name__ == "__main__":
    main(sys.argv[1].encode())
