from evalkit.adapters.logs import LogIndex
from evalkit.adapters.replay import Recording, ReplaySettings


def conversations(*paths):
    """Each as a list of inputs and observations."""
    index = LogIndex([(path, path.name) for path in paths])
    assert not index.problems
    read = (Recording(index, number).exchanges(ReplaySettings()) for number in range(len(index)))
    return [[(each.input, each.observation) for each in exchanges] for exchanges in read]
