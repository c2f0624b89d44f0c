import numpy as np
import pytest
from PIL import Image

from data_modules import InputError
from data_modules.images import ImageFolder

GREY = np.arange(0, 240, 10, np.uint8).reshape(4, 6)


def turned():
    image = Image.fromarray(np.rot90(GREY))
    image.getexif()[0x0112] = 6
    return image


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(GREY),
        Image.fromarray(GREY).convert("RGBA"),
        Image.fromarray(GREY).convert("P"),
        Image.fromarray(GREY.astype(np.uint16) * 257),
        turned(),
    ],
    ids=["grey", "RGBA", "palette", "16-bit", "EXIF"],
)
def test_an_image_is_loaded_as_it_is_seen(tmp_path, image):
    image.save(tmp_path / "a.png", exif=image.getexif())
    np.testing.assert_array_equal(
        ImageFolder(tmp_path).load("a.png"), np.dstack([GREY] * 3)
    )


def test_transparency_shows_grey(tmp_path):
    Image.new("RGBA", (2, 2), (255, 0, 0, 0)).save(tmp_path / "a.png")
    assert (np.asarray(ImageFolder(tmp_path).load("a.png")) == 128).all()


def test_a_broken_image_is_named(tmp_path):
    (tmp_path / "a.png").write_text("not a picture")
    with pytest.raises(InputError, match=r"a\.png cannot be read as an image"):
        ImageFolder(tmp_path).load("a.png")
