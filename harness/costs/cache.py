"""Cache policies: what is kept between requests, and so how much of each prompt is skipped.

A policy is pure. It answers each request with a script of engine steps, which a worker can run or a
profile can price.
"""

from harness.context.condition import CachePolicy
from harness.costs.cache_base import Cache, Script, Turns
from harness.costs.cache_llama import LlamaSingle, LlamaSlot
from harness.costs.cache_llama_host import LlamaServer
from harness.costs.cache_mlx import MlxConversation, MlxServer, MlxSingle
from harness.costs.memory import Settings
from harness.models.model import Model

__all__ = ["Cache", "Script", "Turns", "open_cache"]


_POLICIES: dict[str, dict[CachePolicy, type[Cache]]] = {
    "llama": {"single": LlamaSingle, "checkpoints": LlamaSlot, "multi": LlamaServer},
    "mlx": {"single": MlxSingle, "checkpoints": MlxConversation, "multi": MlxServer},
}


def open_cache(policy: CachePolicy, model: Model, settings: Settings) -> Cache:
    """An empty cache. It expects an empty engine, and every step it gives out to be run, in order."""
    return _POLICIES[model.engine][policy](model, settings)
