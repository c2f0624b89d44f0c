"""Whether a data set's images can be read."""

from collections.abc import Container, Sequence
from concurrent.futures import ThreadPoolExecutor

from data_modules.errors import noting
from data_modules.images import ImageBrick, ImageFolder, Images
from data_modules.progress import track

SAMPLED = 32
"""How many rows are tried of NSD's 39 GB array of images."""


def try_images(
    images: Images, names: Sequence[str], shown: Container[str], problems: list[str]
) -> dict[str, str]:
    """The identity of each of `names` that is there. Those `shown` must also open.

    What is wrong is added to `problems`.
    """
    if isinstance(images, ImageFolder):
        # The reader has reported those that are missing.
        names = [name for name in names if (images.folder / name).is_file()]
    if isinstance(images, ImageBrick) and names:
        with noting(problems):
            images.check_reaches(names)
            for name in names[:: -(1 + len(names) // SAMPLED)]:
                images.check(name)
        return {name: name for name in names}
    identities: dict[str, str] = {}

    def look(name: str) -> list[str]:
        with noting(found := list[str]()):
            (identities[name],) = images.identities([name])
            if name in shown:
                images.check(name)
        return found

    with ThreadPoolExecutor() as pool:
        for found in track(pool.map(look, names), len(names), "Reading the images"):
            problems += found
    return identities
