"""Only an adapter that plays recordings back is told of cases."""

import pytest

from evalkit.adapters.registry import BUILT_IN, is_live


def test_replay_is_the_one_built_in_type_that_is_not_live():
    assert [kind for kind in BUILT_IN if not is_live(kind)] == ["replay"]


@pytest.mark.parametrize("kind", ["from-a-package", None, ["replay"]])
def test_any_other_type_counts_as_live(kind):
    assert is_live(kind)
