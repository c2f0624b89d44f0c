"""A small imitation of THINGS-EEG2.

Each source in the visual cortex has a receptive field, a latency and a pattern on the
scalp. Images come every 200 ms, so the responses overlap, under noise that is correlated
across channels and time, a slow drift and an offset. Catch trials and surplus repeats
occur as in the real recordings.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from scipy.signal import lfilter

from data_modules.channels import FRONT_TO_BACK
from data_modules.errors import check_range
from data_modules.readers.things_eeg.raw import KEPT, TARGET
from data_modules.simulators.base import picture, receptive_fields

ALL_SUBJECTS, SESSIONS, IMAGES_A_CONCEPT = 10, 4, 10
RATE, STEP, RUN, SOURCES = 1000, 200, 20, 64

RECORDING_ORDER = tuple(
    """Fp1 F3 F7 FT9 FC5 FC1 C3 T7 TP9 CP5 CP1 Pz P3 P7 O1 Oz O2 P4 P8 TP10 CP6 CP2 Cz C4 T8
    FT10 FC6 FC2 F4 F8 Fp2 AF7 AF3 AFz F1 F5 FT7 FC3 FCz C1 C5 TP7 CP3 P1 P5 PO7 PO3 POz PO4
    PO8 P6 P2 CPz CP4 TP8 C6 C2 FC4 FT8 F6 F2 AF4 AF8""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class SimulatedThingsEEG:
    """The experiment. The same settings give the same recording in every layout.

    Attributes:
        subjects: Which of the 10 subjects to write.
        concepts: The number of training concepts, of 10 images each.
        test_images: The number of test concepts, of one image each.
        test_repeats: How often a session shows each test image.
        signal: The strength of the image's effect; at 0 all images evoke the same.
        seed: Seeds everything.
    """

    subjects: Sequence[int] = (1, 2)
    concepts: int = 40
    test_images: int = 80
    test_repeats: int = 4
    signal: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        for subject in self.subjects:
            check_range("A subject", subject, 1, ALL_SUBJECTS)
        check_range("--concepts", self.concepts, 2, 1654)
        check_range("--test_images", self.test_images, 3, 200)
        check_range("--test_repeats", self.test_repeats, 1, KEPT["test"])
        check_range("--signal", self.signal, 0, 100)
        check_range("--seed", self.seed, 0)

    def names(self, side: str) -> list[str]:
        """The images as `concept/file`, in the order of their event codes."""
        if side == "test":
            return [f"{c + 1:05d}_new_{c}/new_{c}_01s.jpg" for c in range(self.test_images)]
        return [
            f"{c + 1:05d}_thing_{c}/thing_{c}_{i + 1:02d}s.jpg"
            for c in range(self.concepts)
            for i in range(IMAGES_A_CONCEPT)
        ]

    def image(self, side: str, code: int) -> Image.Image:
        """The picture with this event code."""
        return Image.fromarray(picture([self.seed, 1, side == "test", code]))

    def codes(self, subject: int, session: int, side: str) -> np.ndarray:
        """The event codes of one recording, in order of time."""
        if side == "test":
            shown = np.arange(self.test_images).repeat(self.test_repeats)
        else:
            # Each pair of sessions, counted from 0, splits the concepts between them.
            halves = np.random.default_rng([self.seed, 2, subject, session // 2])
            concepts = halves.permutation(self.concepts)[session % 2 :: 2]
            images = IMAGES_A_CONCEPT * concepts[:, None] + np.arange(IMAGES_A_CONCEPT)
            shown = images.ravel().repeat(KEPT["train"])
        random = np.random.default_rng([self.seed, 3, subject, session, side == "test"])
        distinct = np.unique(shown)
        surplus = random.choice(distinct, 1 + len(distinct) // 50, replace=False)
        targets = np.full(1 + len(shown) // 200, TARGET)
        return random.permutation(np.concatenate([shown + 1, surplus + 1, targets]))

    def _sources(self, subject: int) -> tuple[np.ndarray, np.ndarray]:
        """Fields, (sources, pixels), and effects, (sources, channels, samples)."""
        common = np.random.default_rng([self.seed, 4])
        fields = receptive_fields(common, SOURCES)
        latency = common.uniform(0.08, 0.5, (SOURCES, 1))
        lag = (np.arange(RATE) / RATE - latency) / common.uniform(0.02, 0.05, (SOURCES, 1))
        own = np.random.default_rng([self.seed, 5, subject])
        size = (SOURCES, len(RECORDING_ORDER))
        backness = (
            np.array([FRONT_TO_BACK.index(name) for name in RECORDING_ORDER]) / size[1]
        )
        patterns = backness**3 * (common.normal(size=size) + 0.5 * own.normal(size=size))
        return fields, patterns[..., None] * (lag * np.exp(-(lag**2) / 2))[:, None]

    def recording(self, subject: int, session: int, side: str) -> dict[str, Any]:
        """The content of one raw file."""
        codes = self.codes(subject, session, side)
        random = np.random.default_rng([self.seed, 6, subject, session, side == "test"])
        gaps = STEP + random.integers(-1, 2, len(codes))
        gaps[::RUN] += RATE
        onsets, channels = gaps.cumsum(), len(RECORDING_ORDER)
        samples = onsets[-1] + 2 * RATE

        scalp = np.random.default_rng([self.seed, 7, subject, session])
        mixing = np.eye(channels) + 0.15 * scalp.normal(size=(channels, channels))
        white = mixing.astype("f4") @ random.standard_normal((channels, samples), "f4")
        data = np.zeros((channels + 1, samples))
        for row, noise in zip(data, white, strict=False):
            drift = np.sin(np.arange(samples) / (7 * RATE) + random.uniform(0, 6))
            row[:] = lfilter([1], [1, -0.95], noise) + 10 * drift + random.normal(0, 300)

        fields, effects = self._sources(subject)
        for start in range(0, len(codes), 100):
            pictures = [
                np.asarray(self.image(side, code)).ravel() for code in codes[start:][:100]
            ]
            drive = 0.5 + self.signal * np.tanh((np.stack(pictures) / 127.5 - 1) @ fields.T)
            for onset, evoked in zip(
                onsets[start:], np.tensordot(drive, effects, 1), strict=False
            ):
                data[:-1, onset : onset + RATE] += evoked
        data *= 3e-6
        data[-1, onsets] = codes
        return {
            "raw_eeg_data": data,
            "ch_names": [*RECORDING_ORDER, "stim"],
            "ch_types": ["eeg"] * channels + ["stim"],
            "sfreq": RATE,
            "highpass": 0.01,
            "lowpass": 100,
        }
