"""Which variables lead an agent to the tap, and where the requests of each go on to."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

from evalkit.adapters.addresses import is_web_address
from evalkit.adapters.base import CannotStart
from evalkit.adapters.tap.settings import TapSettings
from evalkit.adapters.tap.source import Provider

HOST = "127.0.0.1"
VARIABLES: dict[str, Provider] = {
    "OPENAI_BASE_URL": "openai",
    "OPENAI_API_BASE": "openai",
    "ANTHROPIC_BASE_URL": "anthropic",
    "GOOGLE_GEMINI_BASE_URL": "gemini",
}
_PROVIDERS: dict[Provider, str] = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com",
}
_HINTS: dict[str, Provider] = {"ANTHROPIC": "anthropic", "CLAUDE": "anthropic", "GEMINI": "gemini"}


@dataclass(frozen=True)
class Route:
    """`upstream` is None if nothing says where this variable's requests belong."""

    variable: str
    provider: Provider
    upstream: SplitResult | None

    @property
    def prefix(self) -> str:
        """It ends as upstream does, since some clients add /v1 unless they see it."""
        has_version = self.upstream is None or self.upstream.path.rstrip("/").endswith("/v1")
        return f"/{self.variable}/v1" if has_version else f"/{self.variable}"

    @property
    def address(self) -> str:
        """Upstream's URL without a password or query. It shows whose prices apply."""
        url = self.upstream
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}" if url else ""

    def target(self, path: str) -> str:
        """The path and query to ask upstream for."""
        assert self.upstream
        base = self.upstream.path.rstrip("/")
        if self.provider == "anthropic" and not base and path.startswith("/messages"):
            base = "/v1"  # the AI SDK takes the same variable to include it
        if query := self.upstream.query:
            path += f"&{query}" if "?" in path else f"?{query}"
        return base + path or "/"


class Routes:
    """`environment` is what the agent would have had without the tap."""

    def __init__(self, settings: TapSettings, environment: Mapping[str, str]) -> None:
        self._settings, self._environment = settings, environment
        further = settings.env
        if not isinstance(further, dict):
            further = {name: self._provider_of(name) for name in further}
        self._routes = {
            name: Route(name, provider, self._upstream(name, provider))
            for name, provider in (VARIABLES | further).items()
        }

    def variables(self, port: int) -> dict[str, str]:
        found = {name: f"http://{HOST}:{port}{each.prefix}" for name, each in self._routes.items()}
        held = self._environment
        if any(name.lower() in ("http_proxy", "all_proxy") and held[name] for name in held):
            # The user's proxy is for the way upstream, and could not reach the tap.
            spared = held.get("no_proxy") or held.get("NO_PROXY")
            spared = spared if spared == "*" else ",".join(filter(None, [spared, HOST]))
            found |= {"no_proxy": spared, "NO_PROXY": spared}
        return found

    def find(self, target: str) -> tuple[Route, str] | None:
        """The route of a request to the tap, and the path that follows the base URL."""
        route = self._routes.get(target.lstrip("/").partition("/")[0])
        if route is None or not target.startswith(route.prefix):
            return None
        return route, target.removeprefix(route.prefix)

    def _provider_of(self, name: str) -> Provider:
        hinted = [provider for word, provider in _HINTS.items() if word in name.upper()]
        configured = list(self._settings.upstreams)
        if name in VARIABLES or hinted:
            return VARIABLES.get(name) or hinted[0]
        return configured[0] if len(configured) == 1 and "OPENAI" not in name else "openai"

    def _upstream(self, name: str, provider: Provider) -> SplitResult | None:
        siblings = [each for each in VARIABLES if VARIABLES[each] == provider]
        candidates = [(f"tap.{provider}", self._settings.upstreams.get(provider))]
        candidates += [(each, self._environment.get(each)) for each in (name, *siblings)]
        for origin, held in candidates:
            if url := (held or "").strip():
                if not is_web_address(url):
                    raise CannotStart(f"{origin} must be http://HOST/PATH or https://HOST/PATH")
                return urlsplit(url)
        # Another company's key must not go to OpenAI just because their APIs look alike.
        is_known = provider != "openai" or "OPENAI" in name or isinstance(self._settings.env, dict)
        return urlsplit(_PROVIDERS[provider]) if is_known else None
