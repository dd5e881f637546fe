"""A picture from a tool, in a form that the API is sure to take."""

import base64
import io
from dataclasses import dataclass, field
from typing import Any

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
# What every cloud takes, however many pictures a request holds. The bytes are 5 MB in base64.
LONGEST_SIDE = 2000
LARGEST_BYTES = 3_700_000


@dataclass(frozen=True)
class Image:
    """A picture for the model. A tool returns one, or a list of text and pictures.

    Attributes:
        data: The bytes of a PNG, JPEG, GIF or WebP file. A large picture is made smaller when it is sent.
        media_type: Its MIME type. The true one is sent, whatever this says.
    """

    data: bytes = field(repr=False)
    media_type: str = "image/png"


def image_block(image: Image) -> dict[str, Any]:
    data = base64.b64encode(image.data).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": data}}


def fitted(image: Image) -> list[Image | str]:
    """The picture as the API will accept it, after a note if it had to be made smaller. A bad one is only a note."""
    import PIL.Image

    try:
        with PIL.Image.open(io.BytesIO(image.data), formats=_FORMATS) as picture:
            picture.load()
            if max(picture.size) <= LONGEST_SIDE and len(image.data) <= LARGEST_BYTES:
                # A camera's JPEG with a second frame is called MPO.
                return [Image(image.data, f"image/{picture.format}".lower().replace("mpo", "jpeg"))]
            return _smaller(picture)
    except PIL.Image.DecompressionBombError:
        return ["[A picture with too many pixels to be shown.]"]
    except Exception:  # A decoder may raise nearly anything.
        return ["[A picture that can't be shown: it is damaged, or is not a PNG, JPEG, GIF or WebP.]"]


def _smaller(picture: Any) -> list[Image | str]:
    from PIL.ImageOps import exif_transpose

    small, data = exif_transpose(picture).convert("RGBA"), io.BytesIO()
    width, height = small.size
    small.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    small.save(data, "WEBP", quality=90, alpha_quality=50, method=0)
    # A model that clicks on a screenshot needs the scale.
    note = f"[A picture of {width}x{height} pixels, shown at {small.width}x{small.height}.]"
    return [note, Image(data.getvalue(), "image/webp")]
