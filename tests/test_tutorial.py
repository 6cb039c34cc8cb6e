import pytest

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


@pytest.mark.slow
def test_the_tutorial_goes_as_it_says(project):
    ran = follow(REPO / "docs/tutorial.md", project)
    assert ran[-2:] == ["evalkit probe  # exits 1", "evalkit probe"]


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
