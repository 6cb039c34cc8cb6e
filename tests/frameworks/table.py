"""One refund desk, built on each framework. Each returns only text.

    FRAMEWORKS["langchain"].install(project)
    project.run(env=environment(server.address))

Its tools are `find_order(order)` and `refund(order, amount)`, which throws above 100. A framework
takes seconds to import, so one start serves all its ways: a case's `given` is one of `ways`.
"""

import os
import shutil
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

import pytest

from tests.support import require

AGENTS = Path(__file__).with_name("agents")
NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "DO_NOT_TRACK": "1",
}


def environment(address, key="made-up"):
    """Leads every SDK to a local server, whose address has no path."""
    return {
        **NO_TELEMETRY,
        **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{address}/v1"),
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), address),
        **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), key),
    }


def require_packages(*names):
    """Imports nothing, which would take seconds."""
    for name in names:
        if not any(distributions(name=name)):
            pytest.skip(f"{name} is not installed; it comes with the `frameworks` extra")


def link_node_packages(project):
    """Stands for `npm install`. May skip."""
    require("node")
    if not (folder := os.environ.get("EVALKIT_NODE_PACKAGES")):
        pytest.skip("EVALKIT_NODE_PACKAGES does not name where package.json is installed")
    (project.root / "node_modules").symlink_to(Path(folder, "node_modules").resolve())


@dataclass(frozen=True)
class Framework:
    file: str
    apis: tuple
    packages: tuple = ()

    @property
    def ways(self):
        return [{"api": api, "streamed": flag} for api in self.apis for flag in (False, True)]

    def install(self, project, config="", tap="true"):
        """Writes the agent and evalkit.toml, which ends in the adapter's table. May skip."""
        if self.file.endswith(".py"):
            require_packages(*self.packages)
            shutil.copy(AGENTS / "shop.py", project.root)
            adapter = f'type = "python"\ntarget = "{Path(self.file).stem}:reply"'
        else:
            link_node_packages(project)
            adapter = f'type = "command"\nrun = ["node", "{self.file}"]'
        shutil.copy(AGENTS / self.file, project.root)
        project.write("evalkit.toml", f"{config}\n[adapters.local]\n{adapter}\ntap = {tap}\n")


FRAMEWORKS = {
    "openai-agents": Framework("on_openai_agents.py", ("responses", "chat"), ("openai-agents",)),
    "langchain": Framework(
        "on_langchain.py",
        ("chat", "anthropic"),
        ("langchain", "langchain-openai", "langchain-anthropic", "langgraph"),
    ),
    "pydantic-ai": Framework("on_pydantic_ai.py", ("responses", "chat"), ("pydantic-ai-slim",)),
    "google-genai": Framework("on_google_genai.py", ("gemini",), ("google-genai",)),
    "ai-sdk": Framework("on_ai_sdk.mjs", ("responses", "chat", "anthropic")),
}
