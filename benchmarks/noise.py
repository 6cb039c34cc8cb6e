"""Measures, through the real commands, how often proofs and baselines err on a noisy agent.

The agent is seeded, so the counts repeat. Exits 1 on a missed target. Name parts as arguments to
measure only those.
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.noisy_shop import NoisyShop
from tests.support import Project

TOLERANT = {"k": 5, "min_pass": 2}
GRID = [(5, 0.7), (5, 0.99), (40, 0.7), (40, 0.9), (200, 0.7), (200, 0.99)]
FAULTS = 100
RUNS = 100
CONFIRMED = 'min_pass_rate = {dev = 0}\n[baseline]\nrule = "confirmed"'
LEAKY = "invariants: [{id: no-leak, forbid_text: sorry}]"


@contextmanager
def shop_of(cases: int, chance: float, **options: Any) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        yield NoisyShop(Project(Path(folder) / "shop"), cases, chance, **options)


def held(label: str, figure: object, is_met: bool) -> bool:
    print(f"{label}: {figure}{'' if is_met else '  MISSED'}", flush=True)
    return is_met


def tally(results: list[dict[str, Any]]) -> Counter[str]:
    return Counter(each["outcome"] for each in results)


def idle_faults() -> Iterator[bool]:
    for cases, chance in GRID:
        with shop_of(cases, chance, keys=TOLERANT, unused=FAULTS // 2) as shop:
            mutants = shop.cli("mutate", "--json").json["mutants"]
            found = tally([mutant for mutant in mutants if mutant["line"] > 3])
            is_met = max(found["caught"], found["survived"]) <= 0.01 * found.total()
            yield held(f"mutants of dead code, {cases} cases at {chance}", dict(found), is_met)
    with shop_of(10, 0.8, keys=TOLERANT) as shop:
        for aim in ("c0", "gate:cases"):
            found = tally(shop.probe([(aim, {})] * FAULTS).json["probes"])
            yield held(f"idle probes of {aim}", dict(found), found["caught"] <= 0.01 * FAULTS)


def drops(cases: int, to: float, config: str = "") -> tuple[Counter[str], str]:
    found: Counter[str] = Counter()
    calls = 0
    for seed in range(FAULTS // 10):  # each has a control of its own
        with shop_of(cases, 0.9, keys=TOLERANT, config=config, seed=seed) as shop:
            names = [shop.names[number % cases] for number in range(10)]
            found += tally(shop.probe([(name, {name: to}) for name in names]).json["probes"])
            calls += shop.calls - 3 * cases
    return found, f"{dict(found)}, {calls / FAULTS - cases:.0f} trials each beyond one of each case"


def true_faults() -> Iterator[bool]:
    for cases in (5, 40, 200):
        found, figure = drops(cases, 0)
        yield held(f"0.9 to 0, {cases} cases", figure, found["caught"] >= 0.9 * FAULTS)
    with shop_of(40, 1) as shop:
        shop.probe([("c0", {"c0": 0})])
        yield held("steady agent, extra trials", extra := shop.calls - 4 * 40, extra <= 4)


def partial_drops() -> Iterator[bool]:
    for name, config in (("usual", ""), ("thorough", "[proof]\nthorough = true")):
        for to in (0.1, 0.5):
            yield held(f"0.9 to {to}, 10 cases, {name}", drops(10, to, config)[1], True)


def baselines() -> Iterator[bool]:
    for chance in (0.7, 0.9):
        with shop_of(40, chance, config=CONFIRMED) as shop:
            shop.take_baseline()
            codes = Counter(shop.cli("run").code for _ in range(RUNS))
            yield held(f"idle runs at {chance}, by exit code", dict(codes), codes[1] <= 0.02 * RUNS)
            if chance == 0.9:
                red = sum(shop.cli("run", **{name: 0}).code == 1 for name in shop.names)
                yield held("each case broken in turn", f"{red} of 40 red", red >= 36)


def fuzzing() -> Iterator[bool]:
    found = shown = 0
    for seed in range(10):
        with shop_of(5, 0.9, seed=seed) as shop:
            shop.project.write("cases/invariants.yaml", LEAKY)
            words = ("--seed", seed, "--examples", 60, "--save", "cases/dev/found.yaml")
            found += shop.cli("fuzz", *words).code == 1
            shown += shop.cli("run", "--tag", "fuzz").code == 1
    figure = f"found on {found} of 10 seeds; its saved case is red on {shown}"
    yield held("a leak in one turn of ten", figure, found == 10 and shown >= 9)


PARTS: dict[str, Callable[[], Iterator[bool]]] = {
    part.__name__: part for part in (idle_faults, true_faults, partial_drops, baselines, fuzzing)
}

if __name__ == "__main__":
    sys.exit(not all([is_met for name in sys.argv[1:] or PARTS for is_met in PARTS[name]()]))  # noqa: C419
