"""A probe file that is wrong is refused, with its line, before anything runs."""

from tests.proof.test_probes import AGENT, CASES, RAISE_LIMIT, probe, write_probes

EDITS = "edits: [{file: agent.py, find: a, replace: b}]"
BAD = {
    f"id: a, {EDITS}, breaks: []": "breaks",
    f"id: b, {EDITS}": "no breaks",
    f"{EDITS}, breaks: [large]": "no id",
    "id: c, breaks: [large]": "plants nothing",
    "id: d, edits: [], breaks: [large]": "edits",
    "id: e, env: {}, breaks: [large]": "plants nothing",
    f"id: f, {EDITS}, breaks: [larg]": "large",
    f"id: g, {EDITS}, breaks: [secret]": "secret",
    f"id: h, {EDITS}, breaks: ['gate:probes']": "gate:probes",
    f"id: i, {EDITS}, breaks: [large], sais: x": "says",
    f"id: a, {EDITS}, breaks: [large]": "duplicate probe id",
    f"id: j, {EDITS}, breaks: [large], output: '('": "output",
    "id: k, edits: [{file: agent.py, find: a}], breaks: [large]": "no replace",
    "id: l, edits: [{file: agent.py, find: '', replace: b}], breaks: [large]": "find",
    "id: m, edits: [{file: ../agent.py, find: a, replace: b}], breaks: [large]": "inside",
    "id: n, edits: [{file: /agent.py, find: a, replace: b}], breaks: [large]": "inside",
    "id: o, env: {A=B: x}, breaks: [large]": "A=B",
    "id: p, env: {A: [x]}, breaks: [large]": "env.A",
    'id: q, edits: [{file: "a\\0", find: a, replace: b}], breaks: [large]': "file",
}


def test_every_problem_is_listed_with_its_line(project):
    project.setup(CASES, "raise SystemExit('must not be imported')")
    project.write("cases/holdout/secret.yaml", "- {id: secret, input: x, require_text: y}")
    project.write("probes/bad.yaml", "".join(f"- {{{line}}}\n" for line in BAD))
    project.write("probes/broken.yaml", "- id: [\n")
    project.write("probes/scalar.yaml", "- just words\n")
    result = project.cli("probe", "--json")
    assert result.code == 2
    problems = result.json["problems"]
    for line, (text, words) in enumerate(BAD.items(), 1):
        here = [
            p["message"] for p in problems if (p["file"], p["line"]) == ("probes/bad.yaml", line)
        ]
        assert words in "\n".join(here), text
    assert {"probes/broken.yaml", "probes/scalar.yaml"} < {p["file"] for p in problems}


def test_an_unknown_probe_id_is_refused_with_the_nearest(project):
    project.setup(CASES, AGENT)
    write_probes(project, probe("raised-limit", "large", RAISE_LIMIT))
    result = project.cli("probe", "raised-limt")
    assert result.code == 2
    assert "raised-limit" in result.text


def test_naming_a_probe_that_only_would_leave_out_is_refused(project):
    project.setup(CASES, AGENT)
    write_probes(project, probe("limit", "large", RAISE_LIMIT))
    assert project.cli("probe", "limit", "--only", "decoys").code == 2


def test_a_configured_folder_of_probes_must_exist(project):
    result = project.setup(CASES, AGENT, 'probes = "fualts"').cli("probe")
    assert result.code == 2
    assert "fualts" in result.text
