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


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("a.tif", Image.fromarray(GREY).convert("CMYK")),
        ("a.tif", Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2"))),
        ("a.pgm", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("a.gif", Image.fromarray(GREY)),
        ("a.png", Image.fromarray(GREY).convert("LA")),
    ],
)
def test_other_formats_are_loaded_as_they_are_seen(tmp_path, name, image):
    image.save(tmp_path / name)
    np.testing.assert_array_equal(ImageFolder(tmp_path).load(name), np.dstack([GREY] * 3))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", ["9000 9000", "10000 10000", "90000 90000", "2 2002"])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, size):
    (tmp_path / "a.pgm").write_text(f"P5 {size} 255 ")
    with pytest.raises(InputError, match=r"a\.pgm has .* pixels; the limit is 80,000,000"):
        ImageFolder(tmp_path).load("a.pgm")


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_check_finds_a_truncated_file(tmp_path, name):
    Image.effect_noise((64, 64), 50).save(tmp_path / name)
    ImageFolder(tmp_path).check(name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-400])
    with pytest.raises(InputError, match="truncated"):
        ImageFolder(tmp_path).check(name)


def test_a_gallery_is_all_the_images_and_no_junk(tmp_path):
    images = ["=1+1.png", "B.JPG", "a/b/c.webp", "my é/1.tiff"]
    junk = [
        ".DS_Store",
        "._B.JPG",
        "Thumbs.db",
        "a/notes.txt",
        "__MACOSX/a.png",
        ".x/a.png",
    ]
    folder = tmp_path / ".a gallery"
    for name in images + junk:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / "a/circle").symlink_to(folder)
    (folder / "linked").symlink_to(folder / "a/b")
    assert ImageFolder(folder).names() == sorted([*images, "linked/c.webp"])
    (folder / "my é/1.tiff").rename(folder / "my é/1.csv")
    with pytest.raises(InputError, match=r"holds no image, but 1\.csv"):
        ImageFolder(folder / "my é").names()
