"""A model's name to its files, tokenizer, template and shape."""

from harness.models.model import Model
from harness.models.resolve import open_model
from harness.models.weights import Weights, check_runnable, fetch_weights

__all__ = ["Model", "Weights", "check_runnable", "fetch_weights", "open_model"]
