"""A scenario file, checked before any long work starts."""

import difflib
import math
import re
import tomllib
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from harness.context.condition import MAX_TOKENS, Condition
from harness.errors import UserError
from harness.models.names import is_in_folder
from harness.paths import expanded
from harness.results.rows import ChoiceMode, ConditionValues
from harness.shipped import SUITES
from harness.units import parse_bytes, parse_tokens

Measure = Literal["cost", "tokens", "tool_choice", "recall", "cache_reuse"]
Positive = Annotated[int, Field(ge=1)]
AXES = tuple(Condition.model_fields)
MAX_CONDITIONS = 2000
BASELINE = "recorded"
"""The variant that changes nothing."""
_MAX_FILE_BYTES = 2**20
_LISTS = ("sessions", "models", "measure", "choice_modes")
NAME_LISTS = ("without_tools", "kept_fields", "user_steps")
"""Axes whose values are the user's own words. Those of other axes are ours."""
_OFF = ("off", "recorded")
"""For axes that are off by default. On others, such as `retries`, "off" could be read both ways."""
_FRACTION = re.compile(r"\d*\.\d+")
_PERCENT = re.compile(r"(\d{1,3}(?:\.\d+)?)\s*%")


class Scenario(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    title: str
    sessions: list[str] = []
    models: list[str] = []
    window: Annotated[int, Field(ge=64, le=MAX_TOKENS)] | None = None
    """None is each model's own."""
    measure: Annotated[list[Measure], Field(min_length=1)] = ["cost"]
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    max_requests: Positive | None = None
    decisions: Literal["sessions", "tasks"] | None = None
    """Where tool choices come from. None is the sessions, if there are any."""
    choice_modes: Annotated[list[ChoiceMode], Field(min_length=1)] = ["generate"]
    max_decisions: Positive | None = None
    max_generated: Positive | None = None
    """Of those decisions, how many are also put to free generation."""
    tool_orders: Annotated[int, Field(ge=1, le=64)] | None = None
    """Rotations of the tool list that the decisions are shared among. None is 4 if the tools vary, else 1."""
    recall_probes: Annotated[int, Field(ge=1, le=24)] = 8
    """Facts planted in each session, the early goal included."""
    max_reply_tokens: Positive = 2048
    """Where a generated reply is cut off. Thinking models need this much before they call."""
    max_prose_tokens: Positive = 256
    """After this much text outside its reasoning, a reply that has begun no call is taken to make none."""
    seed: int = 0
    template_variables: dict[str, bool | int | str] = {}
    vary: dict[str, list[Any]] = {}
    variants: dict[str, dict[str, Any]] = {}
    """Named sets of axis values, each tried against the recording under every mix of `vary`."""
    fixed: dict[str, Any] = {}
    """Axes given at the top of the file, with one value for every cell."""

    @property
    def needs_weights(self) -> bool:
        return set(self.measure) != {"tokens"}

    def conditions(self, window_tokens: int) -> list[tuple[ConditionValues, Condition]]:
        """The cross product, baseline first, with shares of the window turned into tokens."""
        fixed = _axis_values(self.fixed, window_tokens)
        variants = {name: _axis_values(table, window_tokens) for name, table in self.variants.items()}
        axes = {
            axis: dict.fromkeys(_axis_value(axis, value, window_tokens) for value in values)
            for axis, values in self.vary.items()
        }
        if (count := math.prod(map(len, axes.values())) * (len(variants) + 1)) > MAX_CONDITIONS:
            raise UserError(
                f"[vary] makes {count:,} conditions; the limit is {MAX_CONDITIONS:,}. Vary fewer values."
            )
        cells = {}
        for (name, changes), *mix in product(({BASELINE: {}} | variants).items(), *axes.values()):
            varied = dict(zip(axes, mix, strict=True))
            moot = Condition(**fixed | changes | varied).moot_axes()
            condition = Condition(**{a: v for a, v in (fixed | changes | varied).items() if a not in moot})
            values = {"variant": name} if variants else {}
            values |= {axis: _label(value) for axis, value in varied.items() if axis not in moot}
            cells[tuple(values.items())] = values, condition
        return list(cells.values())


def suite_names() -> list[str]:
    return sorted(path.stem for path in SUITES.glob("*.toml"))


def find_scenario(name: str | Path) -> Path:
    """A file, or else a shipped suite."""
    path = expanded(name)
    if path.is_file():
        return path
    suite = str(name).lower().replace("_", "-")
    if suite in suite_names():
        return SUITES / f"{suite}.toml"
    raise UserError(f"There is no scenario {name}. Give a TOML file, or one of: {', '.join(suite_names())}.")


def read_scenario(path: Path, window_tokens: int | None = None, other_sessions: bool = False) -> Scenario:
    """`other_sessions` says that the listed sessions are replaced, so `sessions_window` does not hold."""
    window = {} if window_tokens is None else {"window": window_tokens}
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise UserError("it is over 1 MiB, too large for a scenario. Give a session with --sessions.")
        table = {"title": path.stem} | _lowered(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        if (suited := table.pop("sessions_window", None)) is not None and not other_sessions:
            table["window"] = suited
        return _checked(table | window, path)
    except (OSError, UnicodeError, RecursionError, tomllib.TOMLDecodeError) as error:
        raise UserError(
            f'{path}: {error}. A scenario is UTF-8 TOML, with sizes like "8k" in quotes.'
        ) from error
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _checked(table: dict[str, Any], path: Path) -> Scenario:
    settings = [name for name in Scenario.model_fields if name != "fixed"]
    refuse_unknown(table, [*settings, *AXES], "key")
    if not isinstance(table.setdefault("vary", {}), dict):
        raise UserError("vary must be a table. Write [vary] on a line of its own, with the axes below it.")
    vary = {axis: _as_list(values) for axis, values in _lowered(table["vary"]).items()}
    if misplaced := [name for name in vary if name in settings]:
        raise UserError(f"{misplaced[0]} cannot be varied. Move it above [vary].")
    refuse_unknown(vary, AXES, "axis")
    for axis, values in vary.items():
        if not values or axis in table:
            raise UserError(f"{axis} needs either one value above [vary] or a list of values under it.")
    variants = _variants(table.get("variants", {}), vary)
    fields: dict[str, Any] = {
        name: _as_list(v) if name in _LISTS else v for name, v in table.items() if name not in AXES
    }
    if isinstance(fields.get("window"), str):
        fields["window"] = parse_tokens(fields["window"])
    for name in {"measure", "choice_modes"} & fields.keys():
        fields[name] = list(dict.fromkeys(str(_word(word)) for word in fields[name]))
    if "decisions" in fields:
        fields["decisions"] = _word(fields["decisions"])
    try:
        scenario = Scenario.model_validate(
            fields | {"vary": vary, "variants": variants, "fixed": {a: table[a] for a in AXES if a in table}}
        )
    except ValidationError as error:
        raise _first_problem(error) from error
    scenario.conditions(scenario.window or 2**17)
    models = [
        str(path.parent / name) if is_in_folder(name, path.parent) else name for name in scenario.models
    ]
    sessions = [str(path.parent / expanded(name)) for name in scenario.sessions]
    return scenario.model_copy(update={"models": models, "sessions": sessions})


def _variants(tables: Any, vary: dict[str, Any]) -> dict[str, dict[str, Any]]:
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise UserError("each variant is a table of axes. Write [variants.NAME] on a line of its own.")
    if BASELINE in tables:
        raise UserError(f"the variant {BASELINE!r} is the baseline, and is always run. Choose another name.")
    variants = {name: _lowered(table) for name, table in tables.items()}
    for name, table in variants.items():
        refuse_unknown(table, AXES, "axis")
        if twice := [axis for axis in table if axis in vary]:
            raise UserError(f"{twice[0]} is set both under [vary] and in the variant {name}. Keep one.")
    return variants


def _label(value: Any) -> Any:
    if isinstance(value, tuple):
        return ", ".join(value) or "none"
    return "off" if value is None else f"{value:g}" if isinstance(value, float) else value


def changed_axes(condition: Condition) -> ConditionValues:
    """Those that are not at their defaults, written alike however they were typed."""
    return {axis: _label(value) for axis, value in condition.model_dump(exclude_defaults=True).items()}


def _axis_values(table: dict[str, Any], window_tokens: int) -> dict[str, Any]:
    return {axis: _axis_value(axis, value, window_tokens) for axis, value in table.items()}


def _axis_value(axis: str, value: Any, window_tokens: int) -> Any:
    default = Condition.model_fields[axis].default
    if not default and (value is False or _word(value) in _OFF):
        return default
    if axis in NAME_LISTS:
        value = tuple(_as_list(value))
    elif isinstance(value, str) and axis.endswith("_tokens"):
        share = _PERCENT.fullmatch(value.strip())
        value = round(float(share[1]) / 100 * window_tokens) if share else parse_tokens(value)
    elif isinstance(value, str) and value.strip().isdecimal():
        value = int(value)
    elif isinstance(value, str) and axis.endswith("_bytes"):
        value = _bytes(axis, value)
    elif isinstance(value, str) and _FRACTION.fullmatch(value.strip()):
        value = float(value)
    try:
        return getattr(Condition(**{axis: _word(value)}), axis)
    except ValidationError as error:
        raise _first_problem(error) from error


def _bytes(axis: str, text: str) -> int:
    try:
        return parse_bytes(text if text.strip()[-1:].isalpha() else f"{text.strip()}B")
    except UserError:
        raise UserError(f'{axis} cannot be {text!r:.60}. Write it like 4500 or "8KB".') from None


def _first_problem(error: ValidationError) -> UserError:
    problem = error.errors()[0]
    wanted = problem["msg"].replace("Input should", "it should")
    return UserError(f"{problem['loc'][0]} cannot be {problem['input']!r:.60}: {wanted}.")


def refuse_unknown(names: Iterable[str], known: Iterable[str], noun: str) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1, cutoff=0.55)
            remedy = f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(known)}."
            raise UserError(f"unknown {noun} {name!r}. {remedy}")


def _lowered(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {_word(name): value for name, value in table.items()}
    if len(lowered) < len(table):
        raise UserError("a key is given twice, in two spellings. Keep one.")
    return lowered


def _word(value: Any) -> Any:
    return re.sub(r"[-\s]+", "_", value.strip().lower()) if isinstance(value, str) else value


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
