import io

import openpyxl
import pytest

from evalkit.suite.documents import read_documents


class Reading:
    def __init__(self, path, columns):
        self.problems = []
        self.nodes = read_documents(path, path.name, self.problems, columns)

    @property
    def data(self):
        assert self.problems == []
        return [node.data() for node in self.nodes]

    @property
    def cases(self):
        return [case for sheet in self.data for case in sheet]

    def refused(self, *expected):
        """Exactly these problems, each as its line and a part of its message."""
        assert [p.line for p in self.problems] == [line for line, _ in expected], self.problems
        for problem, (_, words) in zip(self.problems, expected, strict=True):
            assert words in problem.message


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")

    def read(suffix, content, columns=None):
        if isinstance(content, openpyxl.Workbook):
            content.save(buffer := io.BytesIO())
            content = buffer.getvalue()
        path = folder / f"cases.{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Reading(path, columns or {})

    return read
