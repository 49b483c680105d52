"""A Hugging Face repository, at one commit, read through the hub's own cache."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import constants

from harness.errors import UserError
from harness.models.cache import cached_bytes
from harness.models.files import Files, LocalFiles, read_part
from harness.units import format_bytes

TIMEOUT_SECONDS = 10


def _hub_cache(repository: str) -> Path:
    return Path(constants.HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}"


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.HFValidationError as error:
        raise UserError(f"{repository!r} is not a repository name. Write it as owner/name.") from error
    except (errors.HTTPError, OSError) as error:  # type: ignore[attr-defined]
        status = getattr(getattr(error, "response", None), "status_code", None)
        if isinstance(error, errors.GatedRepoError):
            problem = "is gated. Accept its terms on the hub, then run `hf auth login`"
        elif status in (401, 403, 404):
            problem = (
                f"is not a local path, and the hub does not offer it (HTTP {status}). "
                "Check the name; for a private model run `hf auth login`"
            )
        elif isinstance(error, OSError) and error.strerror:
            problem = f"could not be downloaded: {error.strerror}. Check the disk that holds HF_HOME"
        else:
            cause = f"HTTP {status}" if status else type(error).__name__
            problem = (
                f"is not fully cached, and the hub cannot be reached ({cause}). "
                "Go online, or name a local file or folder"
            )
        raise UserError(f"{repository} {problem}.") from error


@dataclass(frozen=True)
class HubFiles:
    place: str
    commit: str
    sizes: dict[str, int]

    def _cached_path(self, name: str) -> Path:
        return _hub_cache(self.place) / "snapshots" / self.commit / name

    def _url(self, name: str) -> str:
        from huggingface_hub import hf_hub_url

        return hf_hub_url(self.place, name, revision=self.commit)

    def on_disk(self, name: str) -> bool:
        return self._cached_path(name).is_file()

    def path(self, name: str) -> Path:
        if (path := self._cached_path(name)).is_file():
            return path
        from huggingface_hub import get_hf_file_metadata, hf_hub_download

        with _explained(self.place):
            # The download retries for a long time; this fails at once when there is no network.
            get_hf_file_metadata(self._url(name), timeout=TIMEOUT_SECONDS)
            if self.sizes[name] > 2**26:
                print(f"Downloading {name} ({format_bytes(self.sizes[name])})", file=sys.stderr)
            return Path(hf_hub_download(self.place, name, revision=self.commit))

    def read(self, name: str, start: int, size_bytes: int) -> bytes:
        if (path := self._cached_path(name)).is_file():
            return read_part(path, start, size_bytes)
        stop = min(start + size_bytes, self.sizes[name])
        if start >= stop:
            return b""
        key = (self.place, name, start, stop)
        return cached_bytes("headers", key, self.commit, lambda: self._download_part(name, start, stop))

    def _download_part(self, name: str, start: int, stop: int) -> bytes:
        from huggingface_hub import get_session
        from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

        headers = build_hf_headers() | {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
        with (
            _explained(self.place),
            get_session().stream(
                "GET", self._url(name), headers=headers, timeout=TIMEOUT_SECONDS, follow_redirects=True
            ) as response,
        ):
            hf_raise_for_status(response)
            # A mirror may ignore the range and start to send the whole file.
            first = start if response.status_code == 206 else 0
            data = bytearray()
            for chunk in response.iter_bytes():
                data += chunk
                if first + len(data) >= stop:
                    return bytes(data[start - first : stop - first])
            raise ConnectionError

    def version(self, name: str) -> object:
        return self.commit


def hub_files(repository: str) -> Files:
    """Stays at the commit that the hub's cache holds, or else at the one first seen."""
    reference = _hub_cache(repository) / "refs" / "main"
    commit = reference.read_text().strip() if reference.is_file() else None
    try:
        listing = cached_bytes("listings", repository, commit, lambda: _list(repository, commit))
    except UserError:
        # Another program downloaded this model, and we are offline: go by what it left.
        if commit and (snapshot := _hub_cache(repository) / "snapshots" / commit).is_dir():
            return HubFiles(repository, commit, LocalFiles.of(snapshot).sizes)
        raise
    return HubFiles(repository, **json.loads(listing))


def _list(repository: str, commit: str | None) -> bytes:
    from huggingface_hub import list_repo_tree, model_info
    from huggingface_hub.hf_api import RepoFile

    with _explained(repository):
        # Only this call takes a time limit, so it goes first even when the commit is known.
        newest = model_info(repository, timeout=TIMEOUT_SECONDS).sha
        entries = list_repo_tree(repository, revision=commit or newest, recursive=True)
        sizes = {entry.path: entry.size for entry in entries if isinstance(entry, RepoFile)}
    return json.dumps({"commit": commit or newest, "sizes": sizes}).encode()
