"""The plain layout: a user's own responses, tables and image files."""

import json
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from data_modules.cache import cached, digest
from data_modules.errors import InputError, fault, listed
from data_modules.files import write_json
from data_modules.images import ImageFolder
from data_modules.names import FOLDERS
from data_modules.preparation.cut_options import Wishes, plan_cut
from data_modules.preparation.fmri import FEWEST_TRIALS
from data_modules.progress import track
from data_modules.readers import nifti
from data_modules.readers.base import Axes, Layout, Timing, Trials
from data_modules.readers.intake import Intake
from data_modules.readers.plain import volumes
from data_modules.readers.plain.clocks import as_stated, origins
from data_modules.readers.plain.listings import Listing, as_trials, without_partial_groups
from data_modules.readers.plain.sources import NO_IMAGE, Source, check_shared
from data_modules.readers.plain.subject_files import (
    ARRAY,
    RECORDING,
    VOLUMES,
    files_in,
    find_parts,
    kind_of,
)
from data_modules.splits import VERSION, Since


class Plain(Layout):
    """`images/`, and responses of one kind with their tables in each `sub-*/`.

    Attributes:
        wishes: How to cut recordings. Set it, and the next three, before anything is read.
        split_version: The rules of the split, which a stored run keeps.
        keeps_whole: Whether drawn splits keep runs or blocks whole.
        centres_sessions: Whether each session is normalised by its own statistics.
    """

    name = "plain"
    signs = (
        "images/, sub-01/responses.npy (or NIfTI betas, MNE epochs or recordings) and "
        "sub-01/trials.csv"
    )
    images: ImageFolder
    wishes = Wishes()
    split_version = VERSION
    keeps_whole = centres_sessions = True

    def __init__(self, root: Path, images: Path | None = None) -> None:
        super().__init__(root)
        usual = [root / name for name in FOLDERS]
        self.images = ImageFolder(images or next(filter(Path.is_dir, usual), usual[0]))
        self._sources: dict[str, list[Source]] = {}
        self._intakes: dict[str, Intake] = {}
        self._entries: dict[str, list[Path]] = {}
        self._masks: dict[str, Path] = {}
        self._timings: dict[str, Timing] = {}

    @classmethod
    def recognises(cls, root: Path) -> bool:
        return any(root.glob("sub-*/trials.csv")) or any(root.glob("sub-*/responses.npy"))

    def subjects(self) -> list[str]:
        names = (path.name for path in self.root.glob("sub-*") if path.is_dir())
        return sorted(name for name in names if name != "sub-emptyroom")

    def _own(self, subject: str) -> list[Source]:
        if subject not in self._sources:
            parts = find_parts(self.root / subject, self.split_version)
            self._sources[subject] = [Source(p, version=self.split_version) for p in parts]
        return self._sources[subject]

    def kind(self, subject: str) -> str:
        """What the subject's files hold."""
        return self._own(subject)[0].kind

    def trials(self, subject: str) -> Trials:
        sources = self._own(subject)
        check_shared(sources)
        listings = [source.trials for source in sources]
        trials = as_trials(listings, self._find, "1")
        if self.split_version >= Since.PARTIAL_GROUPS:
            for listing in listings:
                listing.check_groups()
        else:
            trials = without_partial_groups(trials, listings)
        sizes = Counter(trials.sessions).values()
        # A session keeps an offset of its own, unless enough training trials remove it.
        offsets = not self.centres_sessions or min(sizes) < 2 * FEWEST_TRIALS
        if offsets and len(sizes) > 1 and not (trials.runs or trials.blocks):
            trials = replace(trials, blocks=trials.sessions)
        timed, centred = self.keeps_whole, self.centres_sessions
        catches = self.split_version >= Since.CATCH_IMAGES
        return replace(trials, timed=timed, centred=centred, catches=catches)

    def _find(self, listing: Listing) -> list[str]:
        written = listing.columns["image"]
        files = {name: self.images.find(name) for name in dict.fromkeys(written)}
        if absent := [name for name, file in files.items() if file is None]:
            twin = self.images.namesake(absent[0])
            hint = f"There is {twin}. " if twin else ""
            fault(
                f"{listing.source}, line {listing.lines[written.index(absent[0])]}: no "
                f"such image in {self.images.folder}: {listed(absent)}. {hint}Give each "
                "file's name with its extension, or name their folder with --data.images."
            )
        return [files[name] or name for name in written]

    def _mask(self, subject: str) -> Path:
        """The subject's own mask, or else one for all subjects."""
        places = [
            [f for f in files_in(*place) if kind_of(f) == VOLUMES]
            for place in ((self.root / subject, 3), (self.root, 0))
        ]
        if subject not in self._masks:
            self._masks[subject] = volumes.mask_among(places, self.root / subject)
        return self._masks[subject]

    def _files(self, source: Source) -> list[Path]:
        return source.recording.files if source.kind == RECORDING else [source.file]

    def sources(self, subject: str) -> list[Path]:
        files = [self._files(source) for source in self._own(subject)]
        mask = [self._mask(subject)] if self.kind(subject) == VOLUMES else []
        return [f[0] for f in files] + [path for f in files for path in f[1:]] + mask

    def continuations(self, subject: str) -> list[Path]:
        epoched = (source for source in self._own(subject) if source.epoched)
        return [path for source in epoched for path in source.recording.continuations]

    def intake(self, subject: str) -> Intake:
        if subject not in self._intakes:
            first, intake = self._own(subject)[0], Intake()
            if first.kind == VOLUMES:
                intake = Intake(grid=nifti.Grid.read(self._mask(subject), first.file))
            elif first.kind == RECORDING:
                if len({source.continuous for source in self._own(subject)}) > 1:
                    raise InputError(
                        f"{self.root / subject} holds both continuous recordings and "
                        "epochs. Keep one kind there."
                    )
                cut = plan_cut(first.recording, self.wishes)
                intake = Intake(cut=cut, recorded=first.recording.header.ch_names)
            self._intakes[subject] = intake
        return self._intakes[subject]

    def _key(self, source: Source, intake: Intake) -> dict[str, Any]:
        """What decides a file's responses, besides the files."""
        onsets = source.onsets
        return {
            "cut": intake.cut and asdict(intake.cut),
            "trials": digest(source.events.shown if onsets is None else onsets.tolist()),
        }

    def settings(self, subject: str) -> object:
        sources, intake = self._own(subject), self.intake(subject)
        if intake.cut or any(len(s.events.lines) > len(s.trials.lines) for s in sources):
            return [self._key(source, intake) for source in sources]
        return None

    def _entry(self, subject: str, source: Source) -> Path:
        """A file's masked betas or cut epochs in the cache."""
        intake = self.intake(subject)
        files = self._files(source)
        if source.epoched:
            files += source.recording.continuations
        if intake.grid:
            source.rows(nifti.count(source.file))
            files += [self._mask(subject), self._own(subject)[0].file]

        def build(folder: Path) -> None:
            if intake.cut:
                values, (spans, faults) = intake.cut.apply(source.recording, source.onsets)
                write_json(folder / "timing.json", [spans.tolist(), faults])
            elif intake.grid:
                values = intake.grid.betas(source.file)
            np.save(folder / "responses.npy", values)

        key = {"files": self.digests(files)} | self._key(source, intake)
        return cached("epochs" if intake.cut else "betas", key, build)

    def _cached(self, subject: str) -> list[Path]:
        if subject not in self._entries:
            sources = track(own := self._own(subject), len(own), f"Reading {subject}")
            self._entries[subject] = [self._entry(subject, each) for each in sources]
        return self._entries[subject]

    def responses(self, subject: str) -> list[np.ndarray]:
        sources = self._own(subject)
        if self.kind(subject) == ARRAY:
            blocks = [source.array() for source in sources]
        else:
            files = (entry / "responses.npy" for entry in self._cached(subject))
            blocks = [np.load(file, mmap_mode="r") for file in files]
        for i, (source, block) in enumerate(zip(sources, blocks, strict=True)):
            if block.shape[1:] != blocks[0].shape[1:]:
                raise InputError(
                    f"{source.file} has the shape {block.shape}, but "
                    f"{sources[0].file.name} has {blocks[0].shape}. Give a subject's files "
                    "the same columns."
                )
            for other, earlier in zip(sources, blocks[:i], strict=False):
                same = np.array_equal(block[-1], earlier[-1])
                # Rejected epochs are zero, and say nothing of where they came from.
                if same and np.array_equal(block, earlier) and block.any():
                    raise InputError(
                        f"{source.file} has the same responses as {other.file.name}, which "
                        "would leak. Remove the copy."
                    )
        return [b[s.rows(len(b))] for s, b in zip(sources, blocks, strict=True)]

    def timing(self, subject: str) -> Timing | None:
        if self.kind(subject) != RECORDING:
            return None
        if subject not in self._timings:
            sources, spans, faults = self._own(subject), [], []
            for source, entry in zip(sources, self._cached(subject), strict=True):
                own, reasons = json.loads((entry / "timing.json").read_bytes())
                rows = source.rows(len(own))
                spans.append(np.array(own)[rows])
                faults += np.array(reasons)[rows].tolist()
            starts = origins([source.recording for source in sources], spans)
            timing = Timing(np.concatenate(list(map(np.add, spans, starts))), faults)
            checked = self.split_version >= Since.STATED_ONSETS
            if checked and (cut := self.intake(subject).cut):
                stated = [each.stated_times(cut.times) for each in sources]
                tables = [source.trials for source in sources]
                timing = as_stated(timing, tables, stated, cut.rate, self.split_version)
            self._timings[subject] = timing
        return self._timings[subject]

    def axes(self, subject: str) -> Axes | None:
        if self.kind(subject) != RECORDING or not (cut := self.intake(subject).cut):
            return None
        origin = "epoched" if cut.baseline is None else "continuous"
        return Axes(cut.channels, cut.times, origin, None)

    def describe(self, subject: str) -> dict[str, Any]:
        sources = self._own(subject)
        others = sum(len(s.events.lines) - len(s.trials.lines) for s in sources)
        if sources[0].kind == ARRAY and len(sources) == 1 and not others:
            return {}
        about: dict[str, Any] = {}
        text = listed((source.file.name for source in sources), 2)
        if cut := self.intake(subject).cut:
            first = sources[0].recording
            form = "continuous" if first.continuous else "epochs"
            text += f", {form} at {first.rate:g} Hz"
            if (timing := self.timing(subject)) and not np.diff(timing.spans).any():
                text += ", with no onsets to check for overlap"
            elif all(source.timed_by_a_beat for source in sources):
                text += ", with evenly spaced events and no onsets to check them by"
            bad = {name for source in sources for name in source.recording.bad}
            about["bad_channels"] = [name for name in cut.channels if name in bad]
            spare = [name for name in first.header.ch_names if name not in cut.channels]
            about["dropped_channels"] = spare
            text += f", without {listed(spare, 4)}" * bool(spare)
        elif self.kind(subject) == VOLUMES:
            text += f", inside {self._mask(subject).relative_to(self.root).as_posix()}"
        left_out = {NO_IMAGE: others} if others else {}
        return about | {"source": text, "trials_left_out": left_out}
