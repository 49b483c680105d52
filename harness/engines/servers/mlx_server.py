"""mlx_lm.server, which would load or download any model whose name it is sent."""

from collections.abc import Mapping

from harness.engines.servers.server import Chat, Server, same_model, short_name
from harness.errors import UserError
from harness.jsonvalues import Json
from harness.models.model import Model
from harness.models.names import is_on_disk
from harness.models.resolve import open_model

_STARTED_WITH = "default_model"


class MlxServer(Server):
    kind = "mlx_lm.server"
    engine = "mlx"
    program = "mlx_lm"

    def _choose(self, listed: Mapping[str, Json], asked: str) -> str:
        # It lists every MLX model in its Hugging Face cache, and its own only if that is a folder.
        folders = (name for name in listed if name.startswith("/"))
        self._own = next(folders, self.process and self.process.option("--model"))
        if self._own and not same_model(asked, self._own) and any(same_model(asked, n) for n in listed):
            raise UserError(
                f"mlx_lm.server was started with {short_name(self._own)}, and we do not make it load another "
                f"model. Start it with --model {asked}."
            )
        if self.process and not self._own:
            raise UserError("mlx_lm.server was started without a model. Start it again with --model.")
        return self._own or _STARTED_WITH

    def own_model(self) -> Model | None:
        if self._own and (self.process or (self.client.address.is_local and is_on_disk(self._own))):
            return open_model(self._own)
        return None

    def _conversation(self, chat: Chat) -> Json:
        return super()._conversation(chat) | {"model": _STARTED_WITH}
