"""A model's name, REPO_OR_PATH[:QUANT], to its files and engine."""

import os
import re
from pathlib import Path

from harness.errors import UserError
from harness.models.files import Files, LocalFiles, read_json
from harness.models.packages import native_engine
from harness.models.quants import GGUF_QUANTS, MLX_BITS, MLX_QUANTS
from harness.models.safetensors_header import read_safetensors_header
from harness.models.shape import Engine
from harness.models.source import SPLIT, GgufSource, SafetensorsSource, Source, all_parts

STAND_IN_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # counts tokens where no model is known
DEFAULT_GGUF_QUANT = "Q4_K_M"  # as in llama.cpp and Ollama
HUB_PREFIX = re.compile(r"^(https://)?(hf\.co|huggingface\.co)/", re.IGNORECASE)
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_HOST_AND_PORT = re.compile(r"[^/\s]+:\d{2,5}([/#].*)?")
_NOT_THE_MODEL = re.compile(r"mmproj|imatrix\.gguf$|(^|/)mtp-", re.IGNORECASE)
_QUANT_IN_NAME = re.compile(r"(?:UD-)?(?:[IT]?Q\d\w*|B?F\d\d|MXFP4\w*)(?=\.gguf$)", re.IGNORECASE)


def is_server(name: str) -> bool:
    return "://" in name and not HUB_PREFIX.match(name.strip())


def is_on_disk(name: str) -> bool:
    return _local_path(name) is not None


def is_in_folder(name: str, folder: Path) -> bool:
    """Whether it names something there, with or without a quant."""
    return any(place and _local_path(str(folder / place)) for place in (name, name.rpartition(":")[0]))


def find_source(name: str, engine: Engine | None = None) -> Source:
    """`engine` settles what the name leaves open, which is otherwise settled by the machine."""
    source = _find(name.strip(), engine or native_engine())
    if engine and source.engine != engine:
        raise UserError(f"{source.name} runs on {source.engine}, not {engine}. Leave out --engine.")
    return source


def _find(name: str, engine: Engine) -> Source:
    on_hub = HUB_PREFIX.match(name)
    if is_server(name):
        raise UserError("Only `run --model` takes a server URL. Name a file, folder or repository.")
    if _HOST_AND_PORT.fullmatch(name) and not _local_path(name):
        raise UserError("That looks like a server's address without its scheme. Put http:// before it.")
    place, quant = name[on_hub.end() :] if on_hub else name, ""
    if ":" in place and not _local_path(place):
        place, _, quant = place.rpartition(":")
    if not on_hub and (path := _local_path(place)):
        return _from_path(path, quant, engine)
    place = place.rstrip("/")
    if not _REPOSITORY.fullmatch(place) or place.endswith((".gguf", ".json")):
        raise UserError(
            f"There is no model at {place!r}. Name a GGUF file, a model folder, or a hub owner/name."
        )
    from harness.models.hub import hub_files

    return _from_files(place, hub_files(place), quant, engine)


def _local_path(text: str) -> Path | None:
    # os.path, unlike pathlib, answers for any text: too long, unreadable, or ~nobody.
    path = os.path.abspath(os.path.expanduser(text))  # noqa: PTH100, PTH111
    return Path(path) if text and os.path.exists(path) else None  # noqa: PTH110


def _from_path(path: Path, quant: str, engine: Engine) -> Source:
    if path.is_dir():
        return _from_files(path.name, LocalFiles.of(path), quant, engine)
    if path.suffix.lower() == ".safetensors":
        raise UserError(f"{path.name} is only part of a model. Name the folder that holds it.")
    if quant:
        raise UserError(f"{path.name} is one file, which we do not convert. Leave out :{quant}.")
    siblings = path.parent.glob("*-of-*") if SPLIT.search(path.name) else [path]
    files = LocalFiles(path.parent, {file.name: file.stat().st_size for file in siblings if file.exists()})
    if path.suffix.lower() == ".json":
        config = read_json(files, path.name)
        if "model_type" not in config:
            raise UserError(f"{path.name} has no model_type. Name a model's config.json.")
        return SafetensorsSource(path.name, files, (), engine, config, None)
    return GgufSource(path.name, files, all_parts(files, path.name))


def _from_files(label: str, files: Files, quant: str, engine: Engine) -> Source:
    ggufs = sorted(
        name
        for name in files.sizes
        if name.lower().endswith(".gguf")
        and not _NOT_THE_MODEL.search(name)
        and (not (part := SPLIT.search(name)) or int(part[1]) == 1)
    )
    # mlx-lm reads only these; some repositories hold the same weights again under another name.
    shards = tuple(sorted(name for name in files.sizes if re.fullmatch(r"model[^/]*\.safetensors", name)))
    if ggufs and (not shards or _matching(ggufs, quant)):
        return _from_ggufs(label, files, ggufs, quant)
    if not files.sizes.keys() & {"config.json", "tokenizer.json"}:
        raise UserError(f"{files.place} has no GGUF model, config.json or tokenizer.json. Name a model.")
    return _from_safetensors(label, files, shards, quant, engine)


def _matching(ggufs: list[str], quant: str) -> list[str]:
    if not quant:
        return []
    ending = re.compile(rf"(^|[-._/]){re.escape(quant)}(\.gguf)?$", re.IGNORECASE)
    found = [name for name in ggufs if ending.search(SPLIT.sub("", name)) or name == quant]
    # Q4_K_M and UD-Q4_K_M are different quants.
    return [name for name in found if f"UD-{quant.upper()}" not in name.upper()] or found


def _quant_of(name: str) -> str:
    match = _QUANT_IN_NAME.search(SPLIT.sub("", name))
    return match[0].upper() if match else name


def _from_ggufs(label: str, files: Files, ggufs: list[str], quant: str) -> Source:
    found = ggufs if len(ggufs) == 1 and not quant else _matching(ggufs, quant or DEFAULT_GGUF_QUANT)
    if len(found) > 1:
        raise UserError(f"Several files in {label} match. Put one after the colon: {', '.join(found)}.")
    if not found:
        choices = ", ".join(sorted(set(map(_quant_of, ggufs))))
        raise UserError(
            f"{label} has no {quant or DEFAULT_GGUF_QUANT}. Put one of these after a colon: {choices}."
        )
    short = _quant_of(found[0])
    suffix = short if _matching(ggufs, short) == found else found[0]
    return GgufSource(f"{label}:{suffix}", files, all_parts(files, found[0]))


def _from_safetensors(
    label: str, files: Files, shards: tuple[str, ...], quant: str, engine: Engine
) -> Source:
    config = read_json(files, "config.json")
    known = {name.lower(): name for name in (*MLX_QUANTS, *GGUF_QUANTS)}
    if quant and quant.lower() not in known:
        raise UserError(f"We cannot convert {label} to {quant!r}. Use one of {', '.join(known.values())}.")
    quant = known.get(quant.lower(), "")
    if quantised := config.get("quantization") or config.get("quantization_config"):
        bits = quantised.get("bits") if isinstance(quantised, dict) else None
        if quant and (bits is None or MLX_BITS.get(quant) != bits):
            raise UserError(
                f"{label} is already quantised. Leave out :{quant} to run it on MLX, or name a GGUF of it."
            )
        return SafetensorsSource(label, files, shards, "mlx", config, None)
    if not quant and shards and read_safetensors_header(files, shards[0]).saved_by_mlx:
        return SafetensorsSource(label, files, shards, "mlx", config, None)
    quant = quant or ("4bit" if engine == "mlx" else "Q4_0")
    return SafetensorsSource(
        f"{label}:{quant}", files, shards, "mlx" if quant in MLX_QUANTS else "llama", config, quant
    )
