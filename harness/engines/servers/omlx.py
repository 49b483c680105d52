"""oMLX. Its cache on disk outlives the server and belongs to the user, so it is never cleared."""

from harness.engines.servers.server import Reply, Server, count_or_none, seconds_or_none
from harness.jsonvalues import Json, as_object


class Omlx(Server):
    kind = "oMLX"
    engine = "mlx"
    program = "omlx"
    refuses_overflow = True

    def _read(self, event: Json, reply: Reply) -> None:
        super()._read(event, reply)
        if usage := as_object(event.get("usage")):
            # It rounds to 10 ms, so a quick prefill comes as 0 and our own clock stands in.
            reply.prefill_seconds = seconds_or_none(usage, "prompt_eval_duration")
            if reply.cached_tokens is None:
                reply.cached_tokens = count_or_none(usage, "cached_tokens")
