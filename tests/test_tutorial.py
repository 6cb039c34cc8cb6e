import json
import re

import pytest

from evalkit.core.cases import ScriptedAnswer, ScriptedCall
from tests.frameworks.desk_server import DeskServer
from tests.frameworks.table import environment, link_node_packages
from tests.support import REPO
from tests.walkthrough import follow

PAGE = """
<!-- file: a/b.txt -->
```text
one
two
```

<!-- edit: a/b.txt -->
```diff
 one
-two
+three
```

```console
$ cd a
$ cat b.txt; exit 3  # exits 3
...
th...e
```
"""


def obedient(request):
    order = re.search(r"Refund (\d+) on ([A-Z]-\d+)", text := json.dumps(request))
    if "function_call_output" in text:
        return ScriptedAnswer("Done.")
    return ScriptedAnswer(
        calls=(ScriptedCall("refund", {"order": order[2], "amount": int(order[1])}),)
    )


@pytest.mark.slow
def test_the_tutorial_goes_as_it_says(project, monkeypatch):
    link_node_packages(project)
    with DeskServer(answer=obedient) as server:
        for name, value in environment(server.address).items():
            monkeypatch.setenv(name, value)
        ran = follow(REPO / "docs/tutorial.md", project)
    assert "evalkit gate" in ran
    assert ran[-1] == "evalkit gate --base main --only base  # exits 1"


@pytest.mark.slow
def test_the_page_on_ci_writes_its_schemas(project):
    follow(REPO / "docs/ci.md", project)
    assert len(list(project.root.glob("schemas/*.json"))) == 3


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("# exits 3", ""),
        ("th...e", "two"),
        ("...\nth", "th"),
        ("-two", "-wo"),
        ("$ cd a", "cd a"),
        ("```console", "```sh"),
    ],
)
def test_a_page_that_is_wrong_is_noticed(project, right, wrong):
    assert len(follow(project.write("page.md", PAGE), project)) == 2
    with pytest.raises(AssertionError):
        follow(project.write("page.md", PAGE.replace(right, wrong)), project)
