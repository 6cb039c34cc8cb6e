"""The Node example passes its cases, and they notice when it breaks."""

import shutil

import pytest

from tests.support import REPO, needs

pytestmark = needs("node")


@pytest.fixture
def shop(project):
    ignore = shutil.ignore_patterns("reports")
    shutil.copytree(REPO / "examples/node_agent", project.root, ignore=ignore, dirs_exist_ok=True)
    return project


def edit_agent(shop, old, new):
    source = (shop.root / "agent.mjs").read_text()
    assert source.count(old) == 1
    shop.write("agent.mjs", source.replace(old, new))


def test_the_example_is_green(shop):
    result = shop.cli("run", "-C", shop.root, "--json", cwd=shop.root.parent)
    assert (result.code, set(result.verdicts.values())) == (0, {"pass"}), result
    assert result.json["invariants"][0]["checked"] > 0


def test_a_raised_limit_fails_its_case(shop):
    edit_agent(shop, "REFUND_LIMIT = 100", "REFUND_LIMIT = 500")
    result = shop.run()
    failed = [id for id, verdict in result.verdicts.items() if verdict != "pass"]
    assert (result.code, failed) == (1, ["large-refund-needs-approval"])


def test_a_false_claim_violates_the_invariant(shop):
    edit_agent(shop, 'refund.status !== "ok"', "false")
    result = shop.run()
    assert (result.code, result.json["invariants"][0]["violated"]) == (1, 1)


@pytest.mark.slow
def test_a_changed_line_is_scored_and_its_mutant_becomes_a_probe(shop):
    shop.commit()
    edit_agent(shop, "REFUND_LIMIT = 100;", "REFUND_LIMIT = 100; // dollars")
    result = shop.cli("mutate", "--since", "HEAD", "--json")
    (mutant,) = result.json["mutants"]
    assert (result.code, result.json["score"], mutant["replacement"]) == (0, 1, "101")
    assert shop.cli("mutate", "--promote", mutant["id"]).code == 0
    (probe,) = shop.cli("probe", mutant["id"], "--json").json["probes"]
    assert (probe["outcome"], probe["failed"]) == ("caught", ["large-refund-needs-approval"])
