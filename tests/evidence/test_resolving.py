"""Which file a path means."""

from evalkit.evidence.report import digest_of_files, for_storing
from evalkit.system import git
from tests.evidence.samples import check, configured, report_on, said

CODE = "def settle_order():\n    pass\n"


def codes(project, expected, **options):
    found = check(project, list(expected), **options)
    return {text: f"{each.code} {each.file}".strip() for text, each in found.items()}


def test_the_end_of_one_files_path_means_that_file(project):
    project.write("src/shop/pay.py", CODE)
    found = ("pay.py", "shop/pay.py", "./shop/pay.py", "@/shop/pay.py", "src/.../pay.py")
    missing = ("ay.py", "op/pay.py", "src/pay.py", "Pay.py", "../pay.py", "lib/.../pay.py")
    expected = {f"{path} · settle_order": "found src/shop/pay.py" for path in found}
    expected |= {f"{path} · settle_order": "no_file" for path in missing}
    expected["[pay.py · settle_order](pay.py)"] = "no_file"
    assert codes(project, expected) == expected
    assert check(project, ["pay.py · settle_order"])["pay.py · settle_order"].path == "pay.py"


def test_full_paths_can_be_required(project):
    project.write("src/shop/pay.py", CODE)
    project.write("evalkit.toml", '[evidence]\npaths = "full"')
    [told] = said(project, ["shop/pay.py · settle_order"]).values()
    assert told.startswith("broken: shop/pay.py does not exist; give its path from the root: src/")


def test_among_several_the_anchor_decides(project):
    project.write("a/pay.py", CODE + "def shared_name(): ...\ndef everywhere(): ...\n")
    project.write("b/pay.py", "def everywhere(): ...\n" + "\n" * 30 + "def shared_name(): ...\n")
    expected = {
        "pay.py · settle_order": "found a/pay.py",
        "pay.py · settle_order @ 30": "wrong_line a/pay.py",
        "pay.py · shared_name @ 32": "found b/pay.py",
        "pay.py · everywhere": "ambiguous_path",
        "pay.py · settle_ordre": "not_found",
        "pay.py:1": "ambiguous_path",
        "pay.py:30": "ambiguous_path",
        "pay.py:99": "no_such_line",
    }
    assert codes(project, expected) == expected
    [told] = said(project, ["pay.py · everywhere"]).values()
    assert told == "weak: pay.py may be any of a/pay.py, b/pay.py; write more of the path"


def test_a_namesake_in_a_folder_of_copies_counts_only_where_that_is_named(project):
    folders = ["templates", "tests/__fixtures__", "vendor", "third_party", "api/generated"]
    for folder in folders:
        project.write(f"x/{folder}/shop/pay.py", CODE)
    expected = {f"{f}/shop/pay.py · settle_order": f"found x/{f}/shop/pay.py" for f in folders}
    expected["shop/pay.py · settle_order"] = "no_file"
    assert codes(project, expected) == expected
    inside = {"pay.py · settle_order": "found x/vendor/shop/pay.py"}
    assert codes(project, inside, doc="x/vendor/README.md") == inside
    project.write("src/pay.py", "")
    assert codes(project, inside) == {"pay.py · settle_order": "not_found src/pay.py"}


def test_a_pinned_path_is_resolved_among_the_files_of_its_commit(project):
    old = project.write("old/pay.py", CODE)
    commit = project.commit()
    old.unlink()
    project.write("new/pay.py", CODE)
    project.write("new/later.py", CODE)
    expected = {
        f"pay.py · settle_order · {commit}": "since_gone old/pay.py",
        f"later.py · settle_order · {commit}": "no_file",
        f"pay.py L2–3 · settle_order · {commit}": "no_such_line old/pay.py",
    }
    assert codes(project, expected) == expected


def test_content_that_was_not_fetched_is_unverifiable(project):
    project.write("big.py", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    project.write("src/pay.py", CODE)
    first = project.commit()
    (project.root / "deps/lib").mkdir(parents=True)
    git.run(project.root, "update-index", "--add", "--cacheinfo", f"160000,{first},deps/lib")
    expected = {
        "big.py · sha256": "lfs_pointer",
        "deps/lib/pay.py · settle_order": "in_submodule",
        "lib/pay.py · settle_order": "in_submodule",
        f"deps/lib/pay.py · settle_order · {project.commit()}": "in_submodule",
        "deps/library/pay.py · settle_order": "no_file",
    }
    assert codes(project, expected) == expected


def test_a_stray_nul_hides_nothing_and_utf_16_is_not_searched(project):
    project.write("a.py", b"MARK = '\0'\nclass Till:\n    def settle_order(self): ...\n")
    project.write("b.py", CODE.encode("utf-16-le"))
    expected = {
        "a.py::Till::settle_order": "found a.py",
        "a.py · void_order": "not_found a.py",
        "b.py · settle_order": "unreadable",
    }
    assert codes(project, expected) == expected


def test_a_stored_report_rests_on_the_file_that_was_meant(project):
    project.write("src/pay.py", CODE)
    project.write("notes.md", "`pay.py · settle_order`")
    stored = for_storing(configured(project), report_on(project, "notes.md"))
    project.write("src/pay.py", "")
    assert stored.digest != digest_of_files(configured(project), stored.files)


def test_an_example_is_exempt_only_if_the_project_has_no_such_folder(project):
    project.write("src/shop/pay.py", CODE)
    project.write("a.md", "e.g. `web/page.tsx:1`, e.g. `shop/gone.py:1`, see `web/page.tsx:1`")
    found = report_on(project, "a.md").citations
    assert [each.code for each in found] == ["example", "no_file", "no_file"]


def test_a_fence_may_hold_fences_unless_one_is_left_open(project):
    cited, inner = "`web/page.tsx:1`\n", "```js\nx\n```\n"
    project.write("a.md", f"```\n{cited}{inner}{cited}{inner}```\n{cited}")
    project.write("b.md", f"```\n{cited}{inner}{cited}```\nx\n```\n")
    found = report_on(project, "a.md", "b.md").citations
    assert [each.code for each in found] == ["fenced"] * 2 + ["no_file"] * 3


def test_a_paths_only_match_is_the_file_even_in_a_folder_of_copies(project):
    project.write("chart/templates/pay.py", CODE)
    expected = {"pay.py · settle_order": "found chart/templates/pay.py"}
    assert codes(project, expected) == expected
