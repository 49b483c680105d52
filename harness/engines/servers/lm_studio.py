"""LM Studio, which tells the window of a loaded model, and neither cached tokens nor prefill time."""

from collections.abc import Mapping

from harness.engines.servers.server import HELLO, Server
from harness.jsonvalues import Json, as_count, as_object, as_objects, as_text

MODELS_PATH = "/api/v1/models"


class LmStudio(Server):
    kind = "LM Studio"

    def _choose(self, listed: Mapping[str, Json], asked: str) -> str:
        # It lists all that is downloaded, so with no name the loaded model is the one meant.
        return super()._choose(listed if asked else self._loaded() or listed, asked)

    def _loaded(self) -> dict[str, Json]:
        return {
            as_text(instance.get("id")): as_object(instance.get("config"))
            for model in as_objects(self.client.get(MODELS_PATH).get("models"))
            for instance in as_objects(model.get("loaded_instances"))
            if model.get("type") != "embedding"
        }

    def _learn(self, entry: Json) -> None:
        if self.model_id not in self._loaded():
            # Loads it as an agent's first request would, with the settings saved for it.
            self.send(HELLO)
        self.window_tokens = as_count(self._loaded().get(self.model_id, {}).get("context_length")) or None
