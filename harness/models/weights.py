"""A model's weights on disk, ready for its engine: downloaded, converted and hashed once."""

import hashlib
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from harness.errors import UserError
from harness.launch import python_command
from harness.models.cache import cached, cached_bytes
from harness.models.files import Files, LocalFiles, file_version
from harness.models.gguf_header import read_gguf_header
from harness.models.model import Model
from harness.models.packages import require_engine
from harness.models.resolve import TEMPLATE_FILES
from harness.models.safetensors_header import read_safetensors_header
from harness.models.source import GgufSource, SafetensorsSource, all_parts
from harness.units import format_bytes

_CONVERTER_VERSION = 1  # raise it when the converters would write something else
_COMPANIONS = (
    *("config.json", "generation_config.json", "hf_quant_config.json", "chat_template.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", *TEMPLATE_FILES),
)


@dataclass(frozen=True)
class Weights:
    path: Path  # a GGUF file (the first, if it is split) or an MLX folder
    sha256: str  # of the file, or of the hashes of several


def companion_names(files: Files) -> tuple[str, ...]:
    """The files that go with safetensors. A repository's code is never among them."""
    return tuple(name for name in _COMPANIONS if name in files.sizes)


def check_runnable(model: Model) -> None:
    """Refuses, before any long download, a model whose weights we could not run."""
    source = model.source
    require_engine(model.engine, model.name)
    if isinstance(source, SafetensorsSource):
        _check_safetensors(source)
    if not model.weights_bytes:
        raise UserError(
            f"We found no weights for {model.name}. Name a model that has GGUF or safetensors files."
        )


def _check_safetensors(source: SafetensorsSource) -> None:
    config = source.config
    # mlx-lm has its own code for many architectures whose repositories also bring theirs.
    built_in = source.engine == "mlx" and _mlx_lm_implements(source)
    if config.get("model_file") or (config.get("auto_map") and not built_in):
        raise UserError(
            f"{source.name} needs code from its repository, which we never run. Name a GGUF of it."
        )
    if source.engine == "llama":
        from harness.models.to_gguf import obstacle

        if reason := obstacle(source.files, config):
            raise UserError(
                f"We cannot convert {source.name} to GGUF: {reason}. "
                "Name a GGUF repository of it, or use :4bit to run it on MLX."
            )
    for name in source.weight_names[:1]:
        all_parts(source.files, name)


def _mlx_lm_implements(source: SafetensorsSource) -> bool:
    package = find_spec("mlx_lm")
    modules = Path(package.origin).parent.glob("models/*.py") if package and package.origin else ()
    return source.shape.layers is not None or any(m.stem == source.config.get("model_type") for m in modules)


def is_downloaded(model: Model) -> bool:
    return model.source is None or all(map(model.source.files.on_disk, model.source.weight_names))


def fetch_weights(model: Model) -> Weights:
    check_runnable(model)
    source = model.source
    assert source
    if isinstance(source, GgufSource):
        return _checked(source.files, source.weight_names)
    if not source.quant:
        return _checked(source.files, source.weight_names, companion_names(source.files))
    versions = [
        (name, source.files.version(name)) for name in source.weight_names + companion_names(source.files)
    ]
    key, version = (source.files.place, source.quant), (_CONVERTER_VERSION, versions)
    files = LocalFiles.of(cached("converted", key, version, lambda folder: _convert(source, folder)))
    names = tuple(sorted(name for name in files.sizes if name.endswith((".gguf", ".safetensors"))))
    if not names:
        raise UserError(f"The converted weights are gone from {files.place}. Delete that folder.")
    return _checked(files, names, companion_names(files))


def _checked(files: Files, weight_names: tuple[str, ...], companions: tuple[str, ...] = ()) -> Weights:
    paths = [files.path(name) for name in weight_names + companions]
    # Sizes come from the disk now, not from the hub's listing.
    on_disk = LocalFiles(paths[0].parent, {path.name: path.stat().st_size for path in paths})
    is_folder = weight_names[0].endswith(".safetensors")
    weight_files = [path.name for path in paths[: len(weight_names)]]
    for name in weight_files:
        (read_safetensors_header if is_folder else read_gguf_header)(on_disk, name)
    hashes = [_sha256(path) for path in paths]
    return Weights(
        on_disk.folder if is_folder else paths[0],
        hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest(),
    )


def _sha256(path: Path) -> str:
    def compute() -> bytes:
        if path.stat().st_size > 2**30:
            print(f"Hashing {path.name}, once", file=sys.stderr)
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest().encode()

    return cached_bytes("hashes", str(path.resolve()), file_version(path), compute).decode()


def _convert(source: SafetensorsSource, destination: Path) -> None:
    paths = [source.files.path(name) for name in source.weight_names + companion_names(source.files)]
    room_bytes = source.weights_bytes or 0
    if source.engine == "llama":  # quantising reads an unquantised GGUF
        room_bytes += sum(source.files.sizes[name] for name in source.weight_names)
    if shutil.disk_usage(destination).free < room_bytes:
        raise OSError(f"converting {source.name} needs {format_bytes(room_bytes)} free")
    print(
        f"Converting {source.name}, once (about {format_bytes(source.weights_bytes or 0)})", file=sys.stderr
    )
    # In a process of its own, so that its memory is returned, Ctrl-C is prompt and its logs stay unseen.
    finished = subprocess.run(
        python_command("harness.models.convert", str(paths[0].parent), str(source.quant), str(destination)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if finished.returncode:
        lines = finished.stderr.strip().splitlines()
        reason = lines[-1] if lines and finished.returncode > 0 else "the converter was killed"
        raise UserError(
            f"Could not convert {source.name} ({reason}). "
            "Check its files and the free disk space and memory, or name a ready-made quant."
        )
