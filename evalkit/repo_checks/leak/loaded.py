"""The files that the agent loads although `sources` omits them."""

from pathlib import Path

from evalkit.model import taping
from evalkit.suite.agent_files import CODE_SUFFIXES, AgentFiles
from evalkit.suite.config import Project


def loaded_texts(project: Project, adapter: str | None, sources: list[Path]) -> dict[str, str]:
    config, root = project.config, project.root
    chosen = adapter or config.adapter
    names = [chosen] if chosen else [name for name in config.adapters if name != config.judge]
    apart = [root / name for name in (config.cases, config.probes, config.reports, taping.FOLDER)]
    apart.append(root / project.file.name)
    texts: dict[Path, str] = {}
    for name in names:
        agent = AgentFiles(root, config.adapters.get(name, {}), apart)
        # Behind a URL or a launcher, the sources are all that is known of the agent.
        texts |= agent.loaded(agent.entries or [f for f in sources if f.suffix in CODE_SUFFIXES])
    listed = set(sources)
    return {project.name_of(file): text for file, text in texts.items() if file not in listed}
