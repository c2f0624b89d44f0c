"""A study's YAML file, checked and multiplied out into rows."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from data_modules.errors import InputError, listed
from hypbrena.runs.folder import check_format
from hypbrena.studies.folder import FORMAT
from hypbrena.studies.yaml_text import load, text

MOST_RUNS = 10_000

FOLDER = Path(str(files("hypbrena.experiments") / "studies"))

_TABLE = ("grid", "rows", "reference", "detail", "published")
_PART = ("title", "config", "options", "subjects", *_TABLE)
_STUDY = (*_PART, "format", "description", "seeds", "tuning", "parts")


class Level(NamedTuple):
    """A value of an axis, or with no axis a row outside the grid.

    `options` are `fit`'s, `config` among them, and may also choose `subjects`.
    """

    axis: str | None
    name: str
    label: str
    options: Mapping[str, Any]


class PartSpec(NamedTuple):
    """One table: the options of all its runs, and each row's levels."""

    title: str
    options: list[Mapping[str, Any]]
    rows: list[tuple[Level, ...]]
    references: list[int]
    detail: int
    published: str | None


class Spec(NamedTuple):
    """A study, as its file describes it."""

    path: Path
    title: str
    description: str
    seeds: list[int]
    tuning: bool
    parts: list[PartSpec]


def packaged() -> dict[str, Path]:
    """The packaged studies by name."""
    return {p.stem: p for p in sorted(FOLDER.glob("*.yaml")) if p.stem != "published"}


def check_count(runs: int) -> None:
    """Refuse a study that is past the limit."""
    if runs > MOST_RUNS:
        raise InputError(
            f"The study has at least {runs:,} runs; the limit is {MOST_RUNS:,}. Take out "
            "values or seeds, or split it."
        )


def parse_seeds(typed: object) -> list[int]:
    """From a list, or from text such as 0,1,2."""
    seeds = re.findall(r"[^\s,\[\]']+", text(typed))
    if not seeds or not all(re.fullmatch(r"[0-9]{1,9}", seed) for seed in seeds):
        raise InputError(
            f"The seeds are {text(typed)[:80]}. List whole numbers, such as 0,1,2."
        )
    return list(dict.fromkeys(map(int, seeds)))


def label(levels: Iterable[Level]) -> str:
    """A row's name."""
    return ", ".join(level.label for level in levels)


def read_spec(name: str) -> Spec:
    """The study in a file, or the packaged one of that name."""
    path = Path(name).expanduser()
    if not path.is_file():
        if name not in packaged():
            raise InputError(
                f"{name} is not a study or a file. The studies are {', '.join(packaged())}."
            )
        path = packaged()[name]
    content = load(path)
    try:
        return _spec(path, content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _spec(path: Path, content: dict[str, Any]) -> Spec:
    version = _get(content, "format", str(FORMAT))
    check_format(Path("The study"), FORMAT if version == str(FORMAT) else version, FORMAT)
    _check_keys(content, _STUDY)
    tuning = _get(content, "tuning", "false").casefold()
    if tuning not in ("true", "false"):
        raise InputError(f"tuning is {tuning}. Write true or false.")
    title, seeds = _get(content, "title", path.stem), _seeds(content.get("seeds", ["0"]))
    parts: list[PartSpec] = []
    for own in _get(content, "parts", [{"title": title}]):
        if not isinstance(own, dict) or "title" not in own:
            raise InputError("A part has no title. Start each with `- title: NAME`.")
        _check_keys(own, _PART)
        parts.append(_part(content, own, len(seeds)))
        check_count(sum(len(part.rows) for part in parts) * len(seeds))
    _check_distinct([part.title for part in parts], "parts")
    description = _get(content, "description", "").strip()
    return Spec(path, title, description, seeds, tuning == "true", parts)


def _seeds(typed: object) -> list[int]:
    first, *others = parse_seeds(typed)
    if isinstance(typed, str) and not others:
        several = list(range(first if 1 < first <= 10 else 3))
        raise InputError(
            f"seeds is {first}, which may be a seed or a count. Write [{first}] for that "
            f"one seed, or {several} for {len(several)}."
        )
    return [first, *others]


def _part(study: dict[str, Any], own: dict[str, Any], seeds: int) -> PartSpec:
    options = [
        {key: source[key] for key in ("config", "subjects") if key in source}
        | _get(source, "options", {})
        for source in (study, own)
    ]
    merged = study | own
    axes = [_axis(name, levels) for name, levels in _get(merged, "grid", {}).items()]
    check_count(math.prod(map(len, axes)) * seeds)
    rows = list(itertools.product(*axes)) if axes else []
    rows += [(level,) for level in _named(None, _get(merged, "rows", {}))]
    title = _get(own, "title", "")
    rows = rows or [(Level(None, title, title, {}),)]
    _check_distinct(labels := [label(row) for row in rows], "rows")
    references = _references(rows, merged.get("reference", labels[0]))
    if (detail := _get(merged, "detail", labels[0])) not in labels:
        raise InputError(f"detail is {detail}. Name a row ({'; '.join(labels[:8])}).")
    published = _get(merged, "published", "") or None
    return PartSpec(title, options, rows, references, labels.index(detail), published)


def _axis(name: str, levels: object) -> list[Level]:
    if not levels or isinstance(levels, str):
        raise InputError(
            f"The axis {name} is {levels}. Give a list of values, such as [1, 2], or named "
            "levels, such as {wide: {model.encoder.width: 512}}."
        )
    if isinstance(levels, dict):
        return _named(name, levels)
    assert isinstance(levels, list)
    prefix = "" if name == "config" else f"{name.rpartition('.')[2]} "
    return [Level(name, text(v), prefix + text(v), {name: v}) for v in levels]


def _named(axis: str | None, levels: dict[str, Any]) -> list[Level]:
    return [Level(axis, name, name, _get(levels, name, {})) for name in levels]


def _references(rows: list[tuple[Level, ...]], reference: Any) -> list[int]:
    """The index of the row that each row is tested against."""
    labels = [label(row) for row in rows]
    if reference in labels:
        return [labels.index(reference)] * len(rows)
    places = [{level.axis: level.name for level in row} for row in rows]
    if isinstance(reference, dict) and places[0] | reference in places:
        index = {tuple(place.items()): i for i, place in enumerate(places)}
        within = (places[0] if None in place else place for place in places)
        return [index[tuple((place | reference).items())] for place in within]
    raise InputError(
        f"The reference is {text(reference)}. Name a row ({'; '.join(labels[:8])}), or a "
        "level of an axis, as in {axis: level}."
    )


def _get(source: Mapping[str, Any], key: str, default: Any) -> Any:
    """The value of `key`, which must be of the kind that `default` is."""
    if not isinstance(value := source.get(key, default), type(default)):
        kinds: dict[type, str] = {
            str: "text",
            list: "a list",
            dict: "a mapping, as in {name: value}",
        }
        raise InputError(f"{key} is {text(value)[:80]}. Give {kinds[type(default)]}.")
    return value


def _check_keys(content: Mapping[str, Any], known: tuple[str, ...]) -> None:
    for key in content.keys() - set(known):
        guess = "".join(f" Did you mean {k}?" for k in get_close_matches(key, known, 1))
        raise InputError(
            f"{key} is not a key here.{guess} The keys are {', '.join(known)}; `fit`'s "
            "options go under `options`."
        )


def _check_distinct(names: list[str], what: str) -> None:
    if not names or len(set(names)) < len(names):
        raise InputError(
            f"The {what} are {listed(names, 20)}. Give each a name of its own."
        )
