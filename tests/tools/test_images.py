import io

import pytest
from PIL import Image
from support.project import play, put
from support.provider import Call, Fail

from rienda import Agent
from rienda.testing import call
from rienda.tools.contract import ToolError
from rienda.tools.images import describe


def picture(size=(8, 6), kind="PNG", mode="RGB", **options):
    Image.new(mode, size).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


async def test_an_image_is_known_by_its_content(workspace):
    put(workspace, {"really-jpeg.png": picture(kind="JPEG"), "no-suffix": picture(kind="WEBP"), "text.png": "hello"})
    played = await play(workspace, *(call("read", path=name) for name in ("really-jpeg.png", "no-suffix", "text.png")))
    kinds = [[image.media_type for image in result.images] for result in played.results]
    assert kinds == [["image/jpeg"], ["image/webp"], []]


async def test_a_damaged_image_is_not_attached(workspace):
    put(workspace, {"half.png": picture((300, 300))[:100]})
    (result,) = (await play(workspace, call("read", path="half.png"))).results
    assert (result.error, result.images) == (True, ())
    assert "damaged" in result.text


@pytest.mark.parametrize(("kind", "mode"), [("PNG", "P"), ("PNG", "LA"), ("JPEG", "CMYK"), ("GIF", "P")])
def test_a_large_image_is_scaled_down(kind, mode):
    output = describe("wide", picture((4_000, 100), kind, mode))
    assert output.text == f"[wide: {kind} image, 4000x100, shown at 2000x50]"
    assert Image.open(io.BytesIO(output.pictures[0].data)).size == (2_000, 50)


def test_an_animation_becomes_its_first_frame():
    frames = picture(kind="GIF", save_all=True, append_images=[Image.new("RGB", (8, 6), "red")])
    assert describe("spinner", frames).pictures[0].media_type == "image/png"


def test_an_image_that_would_fill_the_memory_is_refused():
    with pytest.raises(ToolError, match="oversized"):
        describe("huge", picture((10_000, 10_000), mode="1"))


@pytest.mark.parametrize("model", ["openai/scripted", "anthropic/scripted"])
async def test_an_image_that_the_provider_rejects_becomes_a_note(workspace, provider, model):
    put(workspace, {"shot.png": picture()})
    provider.play(Call("read", {"path": "shot.png"}), Fail(400), "I cannot see it.", "Still here.")
    async with Agent(model, workspace=workspace) as agent:
        texts = [(await agent.run(prompt)).text for prompt in ("Look.", "And now?")]
    assert texts == ["I cannot see it.", "Still here."]
    assert [b"image/png" in request.raw for request in provider.requests] == [False, True, False, False]
    assert b"the provider rejected it" in provider.requests[-1].raw
