import base64
import json

import pytest

from tests.agent.shop import classic, picture, run
from toolscript import Image, ModelError, tool
from toolscript.testing import HttpError, call, program

PNG = picture(4, 4)
DRAW = "from PIL import Image\nshow(Image.new('RGB', (9, 9)))\n"


@tool
def photos(count: int = 1, side: int = 4) -> list[str | Image]:
    return ["Here:", *[Image(picture(side, 4))] * count]


def shown(request):
    return request.body["messages"][-1]["content"][0]["content"]


def kinds(request):
    return [block["type"] for block in shown(request)]


def test_pictures_from_tools_and_programs_reach_the_model():
    _, requests = classic([call("photos"), "Seen."], [photos])
    assert base64.b64decode(shown(requests[-1])[1]["source"]["data"]) == PNG
    _, requests = run([program(DRAW), program(DRAW + "1 / 0"), "Seen."])
    assert [kinds(request) for request in requests[1:]] == [["text", "image"]] * 2


def test_many_large_pictures_make_a_valid_request():
    _, requests = classic([call("photos", count=21, side=3000), "Seen."], [photos])
    assert kinds(requests[-1]).count("image") == 21


def test_pictures_past_the_limit_become_notes_and_the_conversation_is_compacted():
    result, requests = classic([call("photos", count=130), "A summary.", call("photos"), "Seen."], [photos])
    assert kinds(requests[1]).count("image") == 100 and "too many" in requests[1].last_result
    assert "nearly full" in requests[1].text and kinds(requests[-1]) == ["text", "image"]
    assert result.answer == "Seen."


def test_the_bytes_of_pictures_are_bounded_too():
    padded = tool(lambda: [Image(PNG + bytes(3_000_000))] * 12, name="scans")
    _, requests = classic([call("scans"), "A summary.", "Seen."], [padded])
    assert max(request.size for request in requests) < 17_000_000


@pytest.mark.parametrize(
    ("refusal", "left"),
    [
        (HttpError(400, "Could not process image"), ["text", "text", "text"]),
        (
            HttpError(
                400,
                "Failed.",
                {"error_code": "media_processing_failed", "paths": ["messages.2.content.0.content.2"]},
            ),
            ["text", "image", "text"],
        ),
    ],
)
def test_a_picture_that_the_api_refuses_is_withdrawn(refusal, left):
    result, requests = classic([call("photos", count=2), refusal, "Seen."], [photos])
    assert kinds(requests[-1]) == left and "refused" in requests[-1].last_result
    assert (result.answer, result.calls.total) == ("Seen.", 1)


def test_a_refusal_of_an_older_picture_opens_a_new_conversation():
    def refuse(request):
        return HttpError(400, "Too many images.") if '"image"' in json.dumps(request.body) else "Done."

    result, _ = classic([call("photos"), call("photos", count=0), *[refuse] * 3], [photos])
    assert result.answer == "Done."


def test_a_refusal_that_no_picture_explains_ends_the_task():
    with pytest.raises(ModelError, match="image"):
        classic([HttpError(400, "tools.0.input_schema.properties.image is wrong")])
