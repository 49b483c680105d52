"""Where the rest of the window goes: tool results, and those of them that were not needed."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from harness.audit.programs import program_of
from harness.audit.replay import Turn
from harness.context.kinds import has_failed, kind_of, reads_whole_file, signature
from harness.sessions.model import Message, Preamble, ToolCall

LARGE_READ_TOKENS = 1000
_MIN_REPEAT_TOKENS = 50
_LARGEST = 10


@dataclass(frozen=True)
class Result:
    session: str
    request: int
    """The first request that held it."""
    tool: str
    program: str | None
    tokens: int


@dataclass
class Group:
    results: int = 0
    tokens: int = 0
    largest: Result | None = None

    def add(self, result: Result) -> None:
        self.results += 1
        self.tokens += result.tokens
        if self.largest is None or result.tokens > self.largest.tokens:
            self.largest = result


@dataclass(frozen=True)
class Results:
    total_tokens: int
    user_tokens: int
    by_tool: dict[str, Group]
    by_program: dict[str, Group]
    largest: list[Result]
    repeated: Group
    retries: Group
    unbounded_reads: Group
    """A result is in at most one of these three."""


class ResultTally:
    def __init__(self) -> None:
        self._by_tool: defaultdict[str, Group] = defaultdict(Group)
        self._by_program: defaultdict[str, Group] = defaultdict(Group)
        self._waste: defaultdict[str, Group] = defaultdict(Group)
        self._largest: list[Result] = []
        self._by_role: Counter[str] = Counter()

    def add(self, session: str, turns: list[Turn], added: Mapping[Message, int]) -> None:
        calls: dict[str, ToolCall] = {}
        seen: set[str] = set()
        failing: dict[str, bool] = {}
        for turn in turns:
            if turn.request.compaction:
                # Reading again what a compaction dropped is no waste.
                seen -= {message.text for message in turn.request.compaction.dropped}
            for index, message in enumerate(filter(None, (*turn.request.added, turn.request.reply))):
                calls.update((call.id, call) for call in message.calls)
                if index < turn.request.copied:
                    continue
                if not turn.was_preamble(message):
                    self._by_role[message.role] += added.get(message, 0)
                if message.role != "tool" or not (call := calls.get(message.call_id)):
                    continue
                result = Result(session, turn.number, call.name, program_of(call), added[message])
                self._note(result)
                same_call, failed = signature(call), has_failed(message)
                if failed and failing.get(same_call):
                    self._waste["retries"].add(result)
                elif message.text in seen and result.tokens >= _MIN_REPEAT_TOKENS:
                    self._waste["repeated"].add(result)
                elif result.tokens > LARGE_READ_TOKENS and _is_unbounded(call, turn.request.preamble):
                    self._waste["reads"].add(result)
                failing[same_call] = failed
                seen.add(message.text)
        self._largest = sorted(self._largest, key=lambda result: -result.tokens)[:_LARGEST]

    def finding(self) -> Results:
        return Results(
            self._by_role["tool"],
            self._by_role["user"] + self._by_role["system"],
            _by_size(self._by_tool),
            _by_size(self._by_program),
            self._largest,
            *(self._waste[kind] for kind in ("repeated", "retries", "reads")),
        )

    def _note(self, result: Result) -> None:
        self._largest.append(result)
        self._by_tool[result.tool].add(result)
        if result.program:
            self._by_program[result.program].add(result)


def _by_size(groups: Mapping[str, Group]) -> dict[str, Group]:
    return dict(sorted(groups.items(), key=lambda item: -item[1].tokens))


def _is_unbounded(call: ToolCall, preamble: Preamble) -> bool:
    return reads_whole_file(call, next((kind_of(t) for t in preamble.tools if t.name == call.name), None))
