"""A cell's requests as engine steps, under its cache state and policy."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Literal, get_args

from harness.context.cache_states import Event, events_before, subagent_request
from harness.context.compaction import summary_request
from harness.costs.cache import Cache, Script, open_cache
from harness.costs.ops import Feed, Op
from harness.experiment.plan import Cell, Load, Step, fits, turns_of
from harness.models.model import Model
from harness.prompts.renderer import Prompt, Renderer
from harness.prompts.tokens import Tokens
from harness.sessions.model import Request

_LOADS: tuple[Load, ...] = get_args(Load)


class Stepper:
    def __init__(self, model: Model, renderer: Renderer, window_tokens: int) -> None:
        self._model, self._renderer, self._window_tokens = model, renderer, window_tokens
        self._summary_request = cache(summary_request)
        self._subagent_request = cache(lambda turn: subagent_request(turn, window_tokens, renderer))

    def steps(self, requests: Sequence[Request], cell: Cell) -> Iterator[Step]:
        kept = open_cache(cell.condition.cache_policy, self._model, cell.settings)
        for turn, request in enumerate(requests):
            events = events_before(turn, len(requests), cell.condition)
            if request.compaction:
                yield self._step(
                    request.position, "summary", self._summary_request(request.compaction), events, kept
                )
                events = events if cell.condition.cache == "cold" else ()
            yield self._step(request.position, "turn", request, events, kept)

    def _step(
        self,
        turn: int,
        kind: Literal["turn", "summary"],
        request: Request,
        events: Sequence[Event],
        kept: Cache,
    ) -> Step:
        prompt = self._renderer.prompt(request.preamble, request.messages)
        fitting = fits(prompt, self._window_tokens)
        starts_empty = not {"clear", "restart", "model_switch"}.isdisjoint(events)
        setup: tuple[Op, ...] = ()
        if starts_empty:
            kept.clear()
        if "prime" in events and fitting:
            preamble = Tokens.of(self._renderer.preamble_ids(request.preamble))
            setup = kept.prime(prompt.tokens[: prompt.tokens.shared_with(preamble)])
        if "subagent" in events:
            other = self._subagent_request(turn)
            if script := self._serve(other, self._renderer.prompt(other.preamble, other.messages), kept):
                reply = Feed(script.reply, len(kept.live) - len(script.reply))
                setup = (*script.prefill, reply, *script.after)
        restored_tokens = len(kept.live)
        loads = [
            load for load in _LOADS if load in events and fitting and (restored_tokens or load != "disk")
        ]
        if "disk" in loads:
            setup += kept.keep_only_live()
        return Step(
            request=turn,
            kind=kind,
            prompt=prompt,
            preamble_tokens=self._renderer.preamble_tokens(request.preamble),
            reply=self._renderer.reply(request.reply) if request.reply else None,
            starts_empty=starts_empty,
            setup=setup,
            load=loads[0] if loads else None,
            restored_tokens=restored_tokens,
            script=self._serve(request, prompt, kept),
        )

    def _serve(self, request: Request, prompt: Prompt, kept: Cache) -> Script | None:
        if not fits(prompt, self._window_tokens):
            return None
        reply = self._renderer.reply(request.reply) if request.reply else Tokens()
        return kept.serve(prompt.tokens, reply, turns_of(prompt))
