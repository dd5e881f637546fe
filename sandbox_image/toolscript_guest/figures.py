"""Figures and pictures as PNG."""

import io
import os
from typing import Any

MAX_SIDE = 2000


def to_png(figure: Any = None) -> bytes:
    """Render a matplotlib figure or axes (None: the current one), a PIL image, a picture's path or bytes.

    The result is at most `MAX_SIDE` pixels a side.
    """
    from PIL import Image, UnidentifiedImageError

    if isinstance(figure, dict) and "data" in figure:  # a picture that a tool returned
        figure = figure["data"]
    if isinstance(figure, Image.Image):
        return shrink(figure)
    if isinstance(figure, bytes | bytearray | memoryview):
        figure = io.BytesIO(figure)
    elif not isinstance(figure, str | os.PathLike | io.BytesIO):
        figure = render(find_figure(figure))
    try:
        with Image.open(figure) as picture:
            return shrink(picture)
    except UnidentifiedImageError:
        raise ValueError(
            "show() can't read this as a picture. Give it a PNG, a JPEG or the figure."
        ) from None


def find_figure(drawing: Any) -> Any:
    """The figure behind whatever a plotting call returned."""
    if drawing is None or getattr(drawing, "__name__", None) == "matplotlib.pyplot":
        return current_figure()
    first = drawing
    if isinstance(drawing, list | tuple) or hasattr(drawing, "flat"):
        first = next(iter(getattr(drawing, "flat", drawing)), None)
    # Axes lead to their figure, and a subfigure to the whole one.
    figure = getattr(getattr(first, "figure", None), "figure", None)
    if not hasattr(figure, "savefig"):
        raise TypeError(
            "show() takes a matplotlib figure or axes, a PIL image, or a picture's path or bytes, "
            f"not {type(drawing).__name__}. Use print() for text and tables."
        )
    return figure


def current_figure() -> Any:
    from matplotlib import pyplot

    if not pyplot.get_fignums():
        raise ValueError("There is no figure to show. Draw one first, and call show() before plt.close().")
    return pyplot.gcf()


def render(figure: Any) -> io.BytesIO:
    drawn = io.BytesIO()
    dpi = min(figure.dpi, MAX_SIDE / max(figure.get_size_inches()))
    figure.savefig(drawn, format="png", dpi=dpi, bbox_inches="tight")
    return drawn


def shrink(picture: Any) -> bytes:
    from PIL import ImageOps

    upright = ImageOps.exif_transpose(picture).convert("RGBA" if picture.has_transparency_data else "RGB")
    upright.thumbnail((MAX_SIDE, MAX_SIDE))
    png = io.BytesIO()
    upright.save(png, format="png")
    return png.getvalue()
