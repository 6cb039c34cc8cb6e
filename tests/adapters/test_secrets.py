"""`${NAME}` in an adapter's settings."""

import pytest

from tests.adapters.scenarios import cases_for, command_adapter
from tests.support import PYTHON_ADAPTER

SECRET = 'zq81-"made up"/Wv93kX'
LEAKY = """
    import json, os, sys
    key = os.environ["KEY"]
    def reply(text):
        if text == "raise":
            raise ValueError(f"{key!r} was rejected")
        if text == "die":
            print(key, file=sys.stderr, flush=True)
            os._exit(1)
        if text == "bad-key":
            return {key: 1}
        if text.startswith("clipped"):
            return "." * int(text.split("-")[1]) + key + "." * 900
        return {"text": f"{text} {key}", "state": {key: key}, "prompts": [key]}
    if __name__ == "__main__":
        for line in sys.stdin:
            print(json.dumps(reply(json.loads(line)["input"])), flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "adapter",
    [command_adapter('env = { KEY = "${TOKEN}" }'), PYTHON_ADAPTER + 'path = ["${TOKEN}"]\n'],
    ids=["command", "python"],
)
def test_the_value_reaches_the_agent_but_no_output_or_file(project, adapter):
    clipped = [f"clipped-{length}" for length in range(0, 420, 7)]
    inputs = ["fine", "wrong", "raise", "die", "bad-key", *clipped]
    project.setup(cases_for(inputs), LEAKY, "concurrency = 2", adapter)
    project.write("cases/dev/sees.yaml", "{id: sees, input: a, require_text: {regex: 'zq8.-'}}")
    env = {"TOKEN": SECRET} | ({"KEY": SECRET} if '${TOKEN}"]' in adapter else {})
    result = project.run("--junit", "reports/junit.xml", env=env)
    assert (result.verdicts["sees"], result.verdicts["wrong"]) == ("pass", "fail")
    regraded = project.run("--regrade", env=env)
    assert regraded.verdicts == result.verdicts
    written = {"json": result.text, "regrade": regraded.text}
    written["terminal"] = project.cli("run", env=env).text
    for path in (project.root / "reports").rglob("*"):
        if path.is_file():
            written[str(path)] = path.read_text()
    assert "${TOKEN}" in written["terminal"]
    leaks = [name for name, text in written.items() if "zq81" in text or "wv93" in text.lower()]
    assert leaks == []


def test_an_unset_name_is_refused(project):
    adapter = command_adapter('env = { KEY = "${NEVER_SET_ANYWHERE}" }')
    result = project.setup(cases_for("a"), LEAKY, adapter=adapter).run()
    assert result.code == 2, result
    assert "NEVER_SET_ANYWHERE" in result.messages
    assert result.json["problems"][0]["file"] == "evalkit.toml"


def test_a_refusal_hides_the_value(project):
    project.setup(cases_for("a"), adapter=command_adapter(run=["${TOKEN}"]))
    result = project.run(env={"TOKEN": SECRET})
    assert result.code == 2, result
    assert "zq81" not in result.text


def test_a_value_that_does_not_suit_its_setting_is_refused(project):
    adapter = '[adapters.m]\ntype = "openai"\nmodel = "${MODEL}"\nbase_url = "${MODEL}"'
    result = project.setup(cases_for("a"), adapter=adapter).run(env={"MODEL": ""})
    assert (result.code, "model" in result.messages) == (2, True), result
