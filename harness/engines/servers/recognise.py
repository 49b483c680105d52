"""A URL to the adapter for whatever answers there."""

import re
from collections.abc import Callable, Sequence
from urllib.parse import unquote

from harness.engines.servers.client import Client, ServerFailed
from harness.engines.servers.llama_server import LlamaServer
from harness.engines.servers.lm_studio import MODELS_PATH, LmStudio
from harness.engines.servers.mlx_server import MlxServer
from harness.engines.servers.ollama import Ollama
from harness.engines.servers.omlx import Omlx
from harness.engines.servers.server import Server, same_model, short_name
from harness.jsonvalues import Json, as_objects

_OLLAMA_ENDPOINT = re.compile(r"/api/(chat|generate|tags)/?$")


def connect(url: str, timeout_seconds: float, warn: Callable[[str], None]) -> Server:
    address, _, fragment = url.partition("#")
    client = Client(_OLLAMA_ENDPOINT.sub("", address.strip()), timeout_seconds)
    asked = unquote(fragment).strip()
    try:
        listed = as_objects(client.get("/v1/models").get("data"))
    except ServerFailed as failure:
        if failure.status not in (404, 405, 501):
            raise
        listed = []
    server = _kind(client, listed)(client, listed, asked)
    if asked and not same_model(asked, server.model_id):
        warn(
            f"{server.kind} answers with the model that it was started with, {short_name(server.model_id)}, "
            "whatever name follows the #."
        )
    for caution in server.cautions:
        warn(caution)
    return server


def _kind(client: Client, listed: Sequence[Json]) -> type[Server]:
    owners = [entry["owned_by"] for entry in listed if "owned_by" in entry]
    if "llamacpp" in owners:
        return LlamaServer
    if "omlx" in owners:
        return Omlx
    if not owners and client.find("/health") == {"status": "ok"}:
        return MlxServer
    if any("loaded_instances" in model for model in as_objects(client.find(MODELS_PATH).get("models"))):
        return LmStudio
    if "version" in client.find("/api/version") and "models" in client.find("/api/ps"):
        return Ollama
    return Server
