"""A figure as a PNG with a palette, which looks the same and is far smaller."""

from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

_RGB = 0xFFFFFF
_LEADING_BITS = 0xF8F8F8


def write_png(canvas: FigureCanvasAgg, path: Path) -> None:
    # Pillow's quick quantiser averages similar colours, which turns white grey and loses faint bands.
    rgba, size = canvas.print_to_buffer()  # type: ignore[no-untyped-call]
    pixels = np.frombuffer(rgba, "<u4") & _RGB
    colours, counts = np.unique(pixels, return_counts=True)
    colours = colours[np.argsort(-counts, kind="stable")]
    channels = colours.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3].astype(np.int32)
    # Only the commonest of similar colours gets a place, or the greys at the edges of letters would take all.
    palette = channels[np.sort(np.unique(colours & _LEADING_BITS, return_index=True)[1])[:256]]
    nearest = np.zeros(_RGB + 1, np.uint8)
    nearest[colours] = ((palette**2).sum(axis=1) - 2 * channels @ palette.T).argmin(axis=1)
    image = Image.frombytes("P", size, nearest[pixels].tobytes())
    image.putpalette(palette.astype(np.uint8).tobytes())
    image.save(path, dpi=(canvas.figure.dpi,) * 2)
