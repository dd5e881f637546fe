import io

import matplotlib
import pandas as pd
import pytest
from matplotlib import pyplot
from PIL import Image

from toolscript_guest.figures import MAX_SIDE, to_png

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    pyplot.close("all")


def opened(png):
    return Image.open(io.BytesIO(png), formats=["PNG"])


def test_whatever_a_plotting_call_returns_shows_its_figure():
    figure, axes = pyplot.subplots(1, 2, figsize=(2, 1))
    lines, bars = axes[0].plot([1, 2]), axes[1].bar([1], [2])
    expected = to_png(figure)
    assert len(opened(expected).getcolors(10_000)) > 2
    for drawing in (None, pyplot, axes, axes[0], lines, bars):
        assert to_png(drawing) == expected


def test_a_huge_figure_is_drawn_small():
    assert 1_000 < opened(to_png(pyplot.subplots(figsize=(300, 30), dpi=600)[0])).width <= MAX_SIDE


def test_a_picture_is_shrunk_in_proportion_and_left_unchanged(tmp_path):
    picture, path = Image.new("CMYK", (4_000, 100), (0, 255, 255, 0)), tmp_path / "red.tiff"
    picture.save(path)
    for source in (picture, path, str(path), path.read_bytes()):
        shown = opened(to_png(source))
        assert (shown.size, shown.getpixel((0, 0))) == ((MAX_SIDE, 50), (255, 0, 0))
    assert picture.size == (4_000, 100)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "no figure"),
        (b"<svg/>", "PNG, a JPEG"),
        (pd.DataFrame({"figure": [1]}), "not DataFrame"),
        ([], "not list"),
    ],
)
def test_anything_else_says_what_to_give(source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        to_png(source)
