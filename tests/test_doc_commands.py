"""Every `hypbrena` line of the README and the docs, given to the real parsers."""

import re
import shlex
from importlib import import_module

import pytest

from hypbrena import cli
from hypbrena.studies.command_line import flags
from hypbrena.studies.parsing import experiment
from tests.test_docs import DOCS, blocks

NAMES = {"fit": "ridge", "study": "brena-k", "simulate": "plain"}
"""What stands for `NAME`."""


def commands(text):
    """The words after `hypbrena`, in shell blocks and in `code`, if there are options."""
    parts = re.split(r"^```(\w*)\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL)
    lines = [code for prose in parts[::3] for code in prose.split("`")[1::2]]
    for language, block in zip(parts[1::3], parts[2::3], strict=True):
        lines += block.replace("\\\n", "").splitlines() * (language == "sh")
    for line in lines:
        if found := re.search(r"(?:^| )hypbrena\s(.*)", line, re.DOTALL):
            words = [word for word in shlex.split(found[1], comments=True) if word != "..."]
            if len(words) > 1 or words[0] not in cli._COMMANDS:
                yield words


LINES = {
    f"{page.name}: {' '.join(words)}": words
    for page in [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
    for words in commands(page.read_text(encoding="utf-8"))
}


@pytest.fixture
def parse(monkeypatch, tmp_path, nsd, finished):
    """Take a command as far as its options are checked. It then does nothing."""
    (tmp_path / "mine.yaml").write_text(*blocks("studies.md", "yaml"))
    (tmp_path / "mine.py").write_text(blocks("extending.md", "python")[0])
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def plan(spec, given, *_):
        experiment([*(f"--config={name}" for name in given.names), *flags(given.flags)])
        raise SystemExit(0)

    monkeypatch.setattr("hypbrena.studies.plan.plan", plan)
    for name in {name for name, _ in cli._COMMANDS.values()} - {"fit", "study"}:
        monkeypatch.setattr(import_module(f"hypbrena.cli.{name}"), "run", lambda _: None)

    def run(command, *words):
        for name in ("fit", "prepare"):
            monkeypatch.setattr(f"hypbrena.fitting.fit.{name}", lambda _: experiment(words))
        places = {"--data.root": nsd, "--base": finished}
        words = [
            str(places.get(before, NAMES.get(command) if word == "NAME" else word))
            for before, word in zip([command, *words], words, strict=False)
        ]
        if command == "fit" and "--help" in words:  # `experiment` needs a root.
            words = [f"--data.root={nsd}", *words]
        try:
            cli.main([command, *words])
        except SystemExit as stop:
            return stop.code
        return 0

    return run


@pytest.mark.parametrize("words", LINES.values(), ids=LINES)
def test_a_documented_command_is_accepted(parse, words):
    assert parse(*words) == 0


@pytest.mark.parametrize(
    "line",
    [
        "fit --config hypbrain-tiny --data.root DIR",
        "fit --config brena --data.root DIR --model.encoder.wide 8",
        "fit --config ridge --data.root DIR --data.backbone clip",
        "study brena-without --data.root DIR",
        "study brena-k --data.root DIR --data.subject 1",
        "retrieve runs/a --responses new.npy --images pictures",
        "train",
    ],
)
def test_a_wrong_command_would_be_found(parse, line):
    (words,) = commands(f"```sh\nsrun hypbrena \\\n  {line}  # a comment\n```")
    assert parse(*words) == 2
