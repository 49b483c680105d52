"""A copy of an HTTP body, kept as it passed and unpacked later."""

import sys
import zlib
from dataclasses import dataclass, field

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BODY_BYTES = 64 * 2**20
"""Packed or unpacked."""
ENCODINGS = ("identity", "gzip", "deflate", "zstd")
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_BLOCK_BYTES = 2**14
"""What follows a frame is copied, so feeding all at once would be quadratic in the frames."""


class UnreadableError(Exception):
    """The message completes "The body …"."""


@dataclass
class Body:
    encoding: str = ""
    _chunks: list[bytes] = field(default_factory=list)
    _size_bytes: int = 0

    def add(self, chunk: bytes) -> None:
        self._size_bytes += len(chunk)
        if self._size_bytes <= MAX_BODY_BYTES:
            self._chunks.append(chunk)

    def text(self) -> str:
        """As much as arrived, if it was cut off."""
        _check_size(self._size_bytes)
        data = b"".join(self._chunks)
        for encoding in reversed(self.encoding.lower().replace(",", " ").split()):
            if encoding not in ENCODINGS:
                raise UnreadableError(f"is compressed with {encoding!r:.20}, which cannot be read")
            if encoding != "identity":
                data = _unpacked(data, encoding)
        return data.decode("utf-8-sig", errors="replace")


def _unpacked(data: bytes, encoding: str) -> bytes:
    result, position = bytearray(), 0
    try:
        # A server that streams may send a frame for each event.
        while position < len(data):
            frame = zstd.ZstdDecompressor() if encoding == "zstd" else zlib.decompressobj(_GZIP_OR_ZLIB)
            while position < len(data) and not frame.eof:
                block = data[position : position + _BLOCK_BYTES]
                result += frame.decompress(block, MAX_BODY_BYTES + 1 - len(result))
                _check_size(len(result))
                position += len(block) - len(frame.unused_data)
    except (zlib.error, zstd.ZstdError):
        raise UnreadableError(f"is not valid {encoding}") from None
    return bytes(result)


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_BODY_BYTES:
        raise UnreadableError(f"is over {MAX_BODY_BYTES >> 20} MiB")
