"""Weighs and times the HTML report of 10,000 long conversations. Exits 1 on a missed target."""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright
from timing import Command, Timing, describe_machine, meets, time_once
from workloads import CONFIG

CASES = 10_000
ROUNDS = 5
MOST_MEGABYTES = 15
MOST_SECONDS = 3

AGENT = 'def reply(text):\n    return text + " We have looked into it. 我们已经查过了。" * 120\n'


def write_report(folder: Path) -> Path:
    """One case in ten fails, and each reply has some 4,000 characters."""
    cases = [
        {"id": f"case-{n}", "input": f"order {n}", "require_text": "order" if n % 10 else "sorry"}
        for n in range(CASES)
    ]
    (folder / "cases/dev").mkdir(parents=True)
    config = "min_pass_rate = { dev = 0.9 }\n" + CONFIG
    files = {"agent.py": AGENT, "evalkit.toml": config, "cases/dev/all.json": json.dumps(cases)}
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    for verb, done in (("run", f"of {CASES:,} passed"), ("report", "wrote")):
        print(f"  evalkit {verb}: {time_command(verb, done, folder):.1f} s")
    return folder / "reports/report.html"


def time_command(verb: str, done: str, folder: Path) -> float:
    words = [sys.executable, "-m", "evalkit", verb]
    return time_once(Command(verb, words, folder, lambda output: done in output))


def time_to_use(browser: Browser, report: Path) -> float:
    """From opening the file, through a search, to a failure on the screen."""
    page = browser.new_page()
    started = time.perf_counter()
    page.goto(report.as_uri())
    page.fill("#search", "case-9990")
    page.locator(".case > summary", has_text="case-9990").click()
    page.locator(".failure").wait_for()
    seconds = time.perf_counter() - started
    page.close()
    return seconds


def main() -> int:
    chromium = shutil.which("chromium")
    if not chromium:
        raise SystemExit("chromium is not installed")
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = write_report(Path(folder))
        megabytes = report.stat().st_size / 1e6
        browser = playwright.chromium.launch(executable_path=chromium)
        timing = Timing([time_to_use(browser, report) for _ in range(ROUNDS)])
    print(f"  open, search, and open a failure: {timing}")
    is_small = meets("MB", megabytes, MOST_MEGABYTES)
    is_fast = meets("seconds", timing.median, MOST_SECONDS)
    return 0 if is_small and is_fast else 1


if __name__ == "__main__":
    sys.exit(main())
