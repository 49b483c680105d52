"""Tokens to seconds and bytes, from a run's profile, and to money, from the user's prices."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from harness.costs.memory import Settings, snapshot_bytes
from harness.costs.ops import Feed
from harness.costs.profile import Profile, Reading
from harness.errors import UserError
from harness.models.model import Model
from harness.privacy import public_model_name
from harness.prompts.tokens import Tokens
from harness.results.files import damaged, read_info, read_json

_LABEL = re.compile(r"(.+), (\d+)-bit KV, steps of (\d+)")


@dataclass(frozen=True)
class Prices:
    """For a million tokens, in any currency."""

    input: float
    cached: float

    @classmethod
    def of(cls, input_price: float | None, cached_price: float | None) -> "Prices | None":
        if input_price is None:
            if cached_price is not None:
                raise UserError("--cached-price is only half of the price. Give --input-price too.")
            return None
        prices = cls(input_price, input_price if cached_price is None else cached_price)
        numbers = all(isinstance(price, int | float) for price in vars(prices).values())
        if not numbers or not 0 <= prices.cached <= prices.input < math.inf:
            raise UserError("Give prices for a million tokens, with the cached one between 0 and the other.")
        return prices

    def money(self, sent_tokens: int, prefilled_tokens: int) -> float:
        return (sent_tokens * self.cached + prefilled_tokens * (self.input - self.cached)) / 10**6


@dataclass(frozen=True)
class Profiled:
    """One model's readings, as a run saved them."""

    model: str
    kv_bits: int
    step_tokens: int
    readings: list[Reading]


def read_profiles(folder: Path) -> list[Profiled]:
    """Those that timed whole batches, without which a long prompt cannot be priced."""
    if not folder.is_dir() or read_info(folder) is None:
        raise UserError(f"{folder} is not a run folder. Give --profile the --out of a run.")
    path, found = folder / "profile.json", []
    try:
        for label, saved in (read_json(path) or {}).items():
            ((model, kv_bits, step_tokens),) = _LABEL.findall(label)
            readings = [Reading(*fields) for taken in saved["readings"].values() for fields in taken]
            found.append(Profiled(model, int(kv_bits), int(step_tokens), readings))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise damaged(path) from None
    if not (found := [one for one in found if {"pass", "batch", "final"} <= {r.kind for r in one.readings}]):
        raise UserError(
            f"{folder} holds no profile of whole batches. "
            'Give a run of measure = ["cost"] that derived its times, so a long one without --exact.'
        )
    return found


class Speed:
    """Every figure from here is derived."""

    def __init__(self, profiles: list[Profiled], model: Model) -> None:
        chosen = next((one for one in profiles if one.model == public_model_name(model.name)), None)
        if chosen is None:
            names = " or ".join(dict.fromkeys(one.model for one in profiles))
            raise UserError(f"The profile is not of {model.name}. Give --model {names}.")
        self.depth_tokens = max(reading.depth_tokens + reading.tokens for reading in chosen.readings)
        self._model, self._chosen = model, chosen
        self._profile = Profile(chosen.readings, model.engine, chosen.step_tokens)

    def request_seconds(self, tokens: int, depth_tokens: int) -> float:
        # An engine always reads the last token, for its logits.
        return self._profile.seconds([Feed(Tokens((), max(tokens, 1)), depth_tokens)])

    def token_seconds(self, depth_tokens: int) -> float:
        """Of one token more or less in a long prompt."""
        step = self._chosen.step_tokens
        return self._profile.seconds([Feed(Tokens((), step), depth_tokens, logits=False)]) / step

    def kv_bytes(self, tokens: int, depth_tokens: int) -> int | None:
        settings = Settings(depth_tokens + tokens, self._chosen.kv_bits, self._chosen.step_tokens)
        without, held = (snapshot_bytes(self._model, settings, depth_tokens + n, False) for n in (0, tokens))
        return None if without is None or held is None else held - without
