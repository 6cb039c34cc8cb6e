"""Which variables lead an agent to the tap, and where the requests of each go on to."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

from evalkit.adapters.base import CannotStart
from evalkit.adapters.environment import TapSettings
from evalkit.core.trials import Provider
from evalkit.providers.registry import SERVICES, api_of_path
from evalkit.providers.transport import Headers
from evalkit.syntax.urls import is_web_address
from evalkit.tapes.modes import PLACEHOLDER_KEY

HOST = "127.0.0.1"
VARIABLES = {name: each.name for each in SERVICES.values() for name in each.url_variables}
_OTHER_COMPANIES = re.compile(
    "AZURE|BEDROCK|CEREBRAS|COHERE|DASHSCOPE|DEEPINFRA|DEEPSEEK|FIREWORKS|GROQ|MISTRAL|MOONSHOT"
    "|NVIDIA|OLLAMA|OPENROUTER|PERPLEXITY|SAMBANOVA|TOGETHER|VERTEX|XAI"
)


@dataclass(frozen=True)
class Route:
    """Where the requests of one variable go. `upstream` is None if nothing says so."""

    variable: str
    provider: Provider
    upstream: SplitResult | None

    @property
    def prefix(self) -> str:
        """Returns the path on the tap.

        It ends as upstream does, since some clients add a missing /v1.
        """
        has_version = self.upstream is None or self.upstream.path.rstrip("/").endswith("/v1")
        return f"/{self.variable}/v1" if has_version else f"/{self.variable}"

    @property
    def address(self) -> str:
        """Returns upstream's URL without a password or query, which shows whose prices apply."""
        url = self.upstream
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}" if url else ""

    def target(self, path: str) -> str:
        """Returns the path and query to ask upstream for."""
        assert self.upstream
        base = self.upstream.path.rstrip("/")
        is_bare = self.variable and not base and path.startswith("/messages")
        if self.provider == "anthropic" and is_bare:
            base = "/v1"  # the AI SDK takes the same variable to include it
        if query := self.upstream.query:
            path += f"&{query}" if "?" in path else f"?{query}"
        return base + path or "/"


def route_by_shape(url: SplitResult, body: bytes) -> Route | None:
    """Returns a route to the request's own host, if its path and body are those of a model's."""
    if (api := api_of_path(url.path.rstrip("/"))) is None:
        return None
    try:
        sent = json.loads(body)
    except (ValueError, RecursionError):
        return None
    keys = set(sent) if isinstance(sent, dict) else set()
    # Other services have /messages and /responses too, but name no model in them.
    is_model = (
        ("model" in keys and keys & {"messages", "input", "prompt", "previous_response_id"})
        or ("messages" in keys and "/chat/completions" in url.path)
        or ("contents" in keys and api.service.name == "gemini")
    )
    return Route("", api.service.name, url._replace(path="", query="")) if is_model else None


class Routes:
    """The routes of one agent. `environment` is what it would have had without the tap."""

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

    def find(self, target: str, headers: Headers | None = None) -> tuple[Route, str] | None:
        """Returns the route of a request to the tap, and the path that follows the base URL."""
        route = self._routes.get(target.lstrip("/").partition("/")[0])
        if route is None or not target.startswith(route.prefix):
            return None
        if self._holds_anothers_key(route, headers or []):
            route = Route(route.variable, route.provider, None)
            return route, target.removeprefix(self._routes[route.variable].prefix)
        return route, target.removeprefix(route.prefix)

    def _holds_anothers_key(self, route: Route, headers: Headers) -> bool:
        """Says whether a request would take another company's key to the provider's own host."""
        service, held = SERVICES[route.provider], self._environment
        if not route.upstream or route.upstream.hostname != urlsplit(service.url).hostname:
            return False
        sent = {value.removeprefix("Bearer ") for _, value in headers if value}
        return any(
            name.endswith("_KEY") and _OTHER_COMPANIES.search(name) and held[name] in sent
            for name in held
        )

    def _provider_of(self, name: str) -> Provider:
        hinted = [
            each.name for each in SERVICES.values() if any(w in name.upper() for w in each.hints)
        ]
        configured = list(self._settings.upstreams)
        if name in VARIABLES or hinted:
            return VARIABLES.get(name) or hinted[0]
        return configured[0] if len(configured) == 1 and "OPENAI" not in name else "openai"

    def _upstream(self, name: str, provider: Provider) -> SplitResult | None:
        siblings = [each for each in VARIABLES if VARIABLES[each] == provider]
        own = [(name, self._environment.get(name))]
        configured = [(f"tap.{provider}", self._settings.upstreams.get(provider))]
        shared = [(each, self._environment.get(each)) for each in siblings]
        # Another company's key must not go to a provider just because their APIs look alike.
        is_anothers = name not in VARIABLES and self._is_anothers(name, provider)
        if name in VARIABLES:
            candidates = configured + own + shared
        else:
            candidates = own if is_anothers else own + configured + shared
        for origin, held in candidates:
            if url := (held or "").strip():
                if not is_web_address(url):
                    raise CannotStart(f"{origin} must be http://HOST/PATH or https://HOST/PATH")
                return urlsplit(url)
        is_known = provider != "openai" or "OPENAI" in name or isinstance(self._settings.env, dict)
        return urlsplit(SERVICES[provider].url) if is_known and not is_anothers else None

    def _is_anothers(self, name: str, provider: Provider) -> bool:
        """Says whether a variable is named after another company, or has a key of its own."""
        is_named = any(word in name for word in (provider.upper(), *SERVICES[provider].hints))
        has_key = not is_named and self._environment.get(_key_of(name))
        return bool(_OTHER_COMPANIES.search(name.upper()) or has_key)


def _key_of(address: str) -> str:
    return re.sub(r"_(API_)?(BASE|URL|BASE_URL|ENDPOINT)$", "", address) + "_API_KEY"


def placeholder_keys(environment: Mapping[str, str], addresses: list[str]) -> dict[str, str]:
    """Returns a placeholder for each missing key, of the known clients and of `addresses`.

    The key of an address such as GROQ_BASE_URL is taken to be GROQ_API_KEY.
    """
    further = [(_key_of(name),) for name in addresses]
    known = [names for each in SERVICES.values() for names in each.key_variables]
    return {
        name: PLACEHOLDER_KEY
        for names in (*known, *further)
        for name in names
        if not any(map(environment.get, names))
    }
