"""A model's name to its tokenizer, template and shape, without its weights."""

from dataclasses import dataclass
from typing import Any

from harness.errors import UserError
from harness.models.files import Files, damaged, read_json, read_text
from harness.models.model import Model, Tokenizer
from harness.models.names import find_source
from harness.models.packages import require_engine
from harness.models.shape_config import text_config
from harness.models.source import GgufSource

# A template made for tools comes first, as transformers and llama-server choose when tools are sent.
TEMPLATE_FILES = ("additional_chat_templates/tool_use.jinja", "chat_template.jinja")


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: Tokenizer
    chat_template: str | None
    bos_token: str
    eos_token: str
    stop_ids: frozenset[int]


def open_model(name: str) -> Model:
    source = find_source(name)
    if isinstance(source, GgufSource):
        vocabulary = _gguf_vocabulary(source)
    else:
        vocabulary = json_vocabulary(source.files, source.config)
    return Model(
        name=source.name,
        engine=source.engine,
        window_tokens=source.window_tokens,
        shape=source.shape,
        source=source,
        **vars(vocabulary),
    )


def _gguf_vocabulary(source: GgufSource) -> Vocabulary:
    metadata = source.header.metadata
    require_engine("llama", source.name)
    from harness.models.gguf_tokenizer import GgufTokenizer

    try:
        tokenizer = GgufTokenizer(source.header.without_tensors)
    except ValueError as error:
        raise UserError(
            f"llama.cpp cannot read the vocabulary of {source.name} ({source.shape.architecture!r}). "
            "Download the file again, or upgrade llama-cpp-python if the model is new."
        ) from error
    template = metadata.get("tokenizer.chat_template.tool_use") or metadata.get("tokenizer.chat_template")
    return Vocabulary(tokenizer, template, tokenizer.bos_token, tokenizer.eos_token, tokenizer.stop_ids)


def json_vocabulary(files: Files, config: dict[str, Any]) -> Vocabulary:
    from harness.models.json_tokenizer import JsonTokenizer

    settings = read_json(files, "special_tokens_map.json") | read_json(files, "tokenizer_config.json")
    if "tokenizer.json" not in files.sizes:
        if "auto_map" in settings:
            raise UserError(
                f"{files.place} has a tokenizer that is its own code, which we never run. Name a GGUF of it."
            )
        raise UserError(
            f"We found no tokenizer.json for {files.place}. Name a model's folder, repository or GGUF."
        )
    definition = read_text(files, "tokenizer.json")
    try:
        tokenizer = JsonTokenizer(definition, settings.get("added_tokens_decoder"))
    except Exception as error:  # the library raises nothing more specific
        raise damaged(files, "tokenizer.json", "is not a tokenizer we can load") from error
    bos_token, eos_token = (_token_text(settings.get(key)) for key in ("bos_token", "eos_token"))
    stop_ids = [tokenizer.id_of(eos_token)]
    for owner in (config, text_config(config), read_json(files, "generation_config.json")):
        listed = owner.get("eos_token_id")
        stop_ids += listed if isinstance(listed, list) else [listed]
    stops = frozenset(token for token in stop_ids if isinstance(token, int))
    return Vocabulary(tokenizer, _chat_template(files, settings), bos_token, eos_token, stops)


def _token_text(token: object) -> str:
    text = token.get("content") if isinstance(token, dict) else token
    return text if isinstance(text, str) else ""


def _chat_template(files: Files, settings: dict[str, Any]) -> str | None:
    for name in TEMPLATE_FILES:
        if name in files.sizes:
            return read_text(files, name)
    template = settings.get("chat_template") or read_json(files, "chat_template.json").get("chat_template")
    if isinstance(template, list):
        named = {entry.get("name"): entry.get("template") for entry in template if isinstance(entry, dict)}
        template = named.get("tool_use") or named.get("default")
    return template if isinstance(template, str) else None
