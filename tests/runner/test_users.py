"""A user who reacts."""

import json

import pytest

from evalkit.core.cases import ScriptedAnswer
from tests.frameworks.desk_server import DeskServer
from tests.real_model import real_model
from tests.support import PYTHON_ADAPTER

pytestmark = pytest.mark.slow
AGENT = """
class Desk:
    def __init__(self, conversation):
        self.questions, self.heard = list(conversation.given["asks"]), []

    def __call__(self, text):
        self.heard.append(text)
        if self.questions == ["crash"]:
            raise OSError("no line")
        if self.questions:
            return {"text": self.questions.pop(0), "state": {}, "actions": []}
        return {"text": "Paid.", "state": {"done": self.heard[1:]}, "actions": ["refund"]}
"""
DESK = PYTHON_ADAPTER.replace("reply", "Desk")
ANSWERS = [{"when": "order number", "say": "It is 1041."}, {"when": "your name", "say": "Kim"}]
USER = {"opening": "I want my money back.", "answers": ANSWERS, "until": "has(state.done)"}
PLAYED = {"goal": "Get order 1041 refunded.", "persona": "Curt.", "until": "has(state.done)"}
ORDER, NAME = "Your order number?", "And your name?"


def case(name, *asks, user=USER, **more):
    return {"id": name, "given": {"asks": asks}, "user": user, "require_action": "refund", **more}


def setup(project, *cases, model=None, params=""):
    player = f'[adapters.kim]\ntype = "openai"\nmodel = "m"\nbase_url = "{model}/v1"\n{params}'
    config, adapters = ('user = "kim"', DESK + player) if model else ("", DESK)
    return project.setup(json.dumps(cases), AGENT, config, adapters)


def test_the_user_answers_in_any_order_and_says_why_not(project):
    result = setup(
        project,
        case("one-way", ORDER, NAME, state={"done": ["It is 1041.", "Kim"]}),
        case(
            "other-way",
            NAME,
            "Thanks for your name. " + ORDER,
            state={"done": ["Kim", "It is 1041."]},
        ),
        case("thanks-first", ORDER, "I have the order number. " + NAME, state={"done.1": "Kim"}),
        case("unanswered", ORDER, "Your shoe size?"),
        case("endless", *[NAME] * 9, user=USER | {"max_turns": 3}),
        case("crashes", ORDER, "crash"),
    ).run()
    assert [*result.verdicts.values()] == ["pass"] * 3 + ["fail", "fail", "error"], result
    said = {each["id"]: [f["message"] for f in each["failures"]] for each in result.json["cases"]}
    assert 'no answer to "Your shoe size?"' in said["unanswered"][0]
    assert "max_turns, after 3 turns" in said["endless"][0]


def test_proofs_and_the_leak_check_see_such_a_case(project):
    late = [{"when": "order number", "say": "It was the blue teapot from the spring sale."}]
    setup(project, case("a", ORDER, user=USER | {"answers": late}))
    edit = {"file": "agent.py", "find": '"done"', "replace": '"open"'}
    project.write("probes/a.json", json.dumps({"id": "p", "edits": [edit], "breaks": ["a"]}))
    proof = project.cli("probe", "--json")
    assert (proof.code, proof.json["probes"][0]["caught_by"]) == (0, ["a:until"]), proof
    project.write("agent.py", f"{AGENT}\nSPECIAL = {late[0]['say']!r}\n")
    project.write("evalkit.toml", f'sources = ["agent.py"]\n{DESK}')
    assert project.cli("gate", "--only", "leak").code == 1


@pytest.mark.parametrize(
    ("change", "fact"),
    [
        ({"user": USER | {"goal": "a"}}, "either answers"),
        ({"user": PLAYED}, 'user = "customer"'),
        ({"user": USER | {"until": "state.("}}, "until"),
        ({"user": USER | {"answers": [{"wen": "a", "say": "b"}]}}, '"when"'),
        ({"input": "Hi"}, "user.opening"),
    ],
)
def test_a_wrong_user_is_refused(project, change, fact):
    result = setup(project, case("a") | change).run()
    assert result.code == 2 and fact in result.messages


def test_a_played_user_is_counted_taped_and_shown_no_assertion(project):
    def play(request):
        talk = json.loads(request["messages"][-1]["content"])["conversation"]
        return ScriptedAnswer("1041" if talk else "Refund, please.")

    with DeskServer(answer=play) as server:
        setup(project, case("a", ORDER, user=PLAYED, forbid_text="zebra"), model=server.address)
        recorded = project.run("--tape", "record", env={"OPENAI_API_KEY": "none"})
    sent = json.dumps([each.request for each in server.asked])
    assert (recorded.code, recorded.json["usage"]["calls"]) == (0, 2 + 2), recorded
    assert "Curt" in sent and "zebra" not in sent and "state.done" not in sent
    replayed = project.run()
    assert (replayed.code, replayed.json["usage"]["replayed"]) == (0, 2), replayed


def test_a_played_users_failure_is_not_the_agents(project):
    with DeskServer(answer=lambda request: ScriptedAnswer("Hm", cut=True)) as server:
        user = PLAYED | {"opening": "Hello"}
        result = setup(project, case("a", ORDER, user=user), model=server.address).run(
            env={"OPENAI_API_KEY": "none"}
        )
    (failure,) = result.json["cases"][0]["failures"]
    assert (result.code, failure["assertion"], failure["code"]) == (3, "user", "user")


def test_the_real_model_plays_a_user(project, tmp_path):
    params = 'params = { temperature = 0, max_tokens = 200, stop = [".", "?", "!"] }'
    user = PLAYED | {"opening": "I want my money back."}
    with real_model(tmp_path / "log") as address:
        setup(
            project,
            case("a", ORDER, user=user, expr="size(state.done[0]) > 0"),
            model=address,
            params=params,
        )
        result = project.run(env={"OPENAI_API_KEY": "none"}, timeout=300)
    assert result.code == 0 and result.json["usage"]["tokens"] > 0, result
