"""A project whose agent is right only by chance. Its draws are seeded."""

import json

from tests.support import LOGGING_ADAPTER, SEEDED_DRAW

AGENT = (
    SEEDED_DRAW
    + """
import rules
def reply(text):
    is_right = draw() < float(os.environ.get("CHANCE_" + text, os.environ["CHANCE"]))
    word = rules.answer(text) if is_right else "sorry"
    return {"text": f"{word} {draw()}", "state": {"fee": rules.FEE}}
"""
)
RULES = 'FEE = 3\ndef answer(text):\n    return "done"\n'


class NoisyShop:
    """Its wording is free. Its cases are `c0`, `c1` and so on."""

    def __init__(self, project, cases, chance, *, keys=None, config="", unused=0, seed=0):
        self.project, self.draws = project, project.root.parent / "draws"
        self.draws.write_bytes(b"")
        self.env = {"DRAWS": str(self.draws), "CHANCE": str(chance), "SEED": str(seed)}
        self.names = [f"c{number}" for number in range(cases)]
        rows = [{"id": n, "input": n, "require_text": "done", **(keys or {})} for n in self.names]
        project.setup(
            json.dumps(rows), AGENT, f'sources = ["rules.py"]\n{config}', adapter=LOGGING_ADAPTER
        )
        dead = "".join(f"UNUSED_{number} = {number}\n" for number in range(unused))
        project.write("rules.py", RULES + dead)

    @property
    def calls(self):
        return self.draws.stat().st_size // 2

    def cli(self, *words, **chances):
        env = self.env | {f"CHANCE_{case}": str(chance) for case, chance in chances.items()}
        return self.project.cli(*words, "-j", 1, env=env, timeout=3000)

    def take_baseline(self, **chances):
        self.cli("run", **chances)
        taken = self.project.cli("baseline", env=self.env)
        assert taken.code == 0, taken
        return taken

    def probe(self, probes):
        """`probes` are pairs: what it must break, and the pass chances that it gives cases."""
        written = [
            {
                "id": f"p{number}",
                "env": {"PLANTED": "1", **{f"CHANCE_{c}": str(p) for c, p in chances.items()}},
                "breaks": [breaks],
            }
            for number, (breaks, chances) in enumerate(probes)
        ]
        self.project.write("probes/all.json", json.dumps(written))
        return self.cli("probe", "--only", "probes", "--json")
