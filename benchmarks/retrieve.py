"""`hypbrena retrieve` on 2,000 and on 20,000 images: its cost should be linear.

The run is `brena-small` on `pixels`, and there are 200 responses. Each command runs in a
fresh process, with no features cached. Imports are not timed.
"""

import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.timing import DEVICE, Timing, fresh, memory
from data_modules.simulators.nsd import SimulatedNSD
from hypbrena.cli import main, terminal

SMALL, LARGE = 2_000, 20_000


def _retrieve(scratch: Path, images: int) -> tuple[float, float]:
    import hypbrena.decoder  # noqa: F401

    terminal.mute()
    (gallery := scratch / str(images)).mkdir()
    random = np.random.default_rng(images)
    for i in range(images):
        pixels = random.integers(0, 256, (64, 64, 3), np.uint8)
        Image.fromarray(pixels).save(gallery / f"{i}.jpg")
    files = [f"--responses={scratch / 'new.npy'}", f"--gallery={gallery}"]
    start = time.perf_counter()
    main(["retrieve", str(scratch / "run"), *files])
    return time.perf_counter() - start, memory("RssAnon")


def measure(scratch: Path) -> Timing:
    """Time both, with files under `scratch`."""
    SimulatedNSD(subjects=(1,)).write(data := scratch / "data", "plain")
    np.save(scratch / "new.npy", np.load(data / "sub-01/responses.npy")[:200])
    options = ["--config=brena-small", "--data.backbone=pixels", "--trainer.max_epochs=1"]
    main(["fit", *options, f"--data.root={data}", f"--out={scratch / 'run'}"])
    (small, less), (large, more) = (fresh(_retrieve, scratch, n) for n in (SMALL, LARGE))
    note = f"Anonymous memory at the end: {more:.2f} GB, against {less:.2f}."
    linear = small * LARGE / SMALL
    return Timing("retrieve from 20,000", DEVICE, large, linear, "ten times 2,000", 1, note)
