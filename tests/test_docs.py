"""The examples in the docs run, their flags and configs exist, and their links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import tcnjax
from tcnjax import cli
from tcnjax.cli.options import config_changes
from tcnjax.training import registry
from tcnjax.training.sweep import Sweep

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    script = "\n".join(blocks(page, "sh")).replace("\\\n", " ")
    return set(re.findall(r"(?:^ *|&& )tcnjax (.*)", script, re.MULTILINE))


def outputs(line):
    """What a command would write. It raises if the command has a wrong flag or config."""
    args = cli.parse(shlex.split(line, comments=True))
    config = getattr(args, "config", None) and tcnjax.Config.load(args.config, config_changes(args))
    match args.command:
        case "train":
            names = [config.out]
        case "forecast":
            names = [args.template or args.out or f"{args.file.stem}-forecast.csv", args.save]
        case "doctor" | "sweep":
            names = []
        case _:
            names = [getattr(args, "out", None)]
    return [str(name) for name in names if name]


@pytest.mark.slow
@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for role, kinds in list(registry.KINDS.items()):
        monkeypatch.setitem(registry.KINDS, role, dict(kinds))
    program = tmp_path / "example.py"
    program.write_text("\n".join(blocks(page, "python")))
    runpy.run_path(str(program), run_name="__main__")

    for text in blocks(page, "toml"):
        (tmp_path / "example.toml").write_text(text)
        (Sweep if "[sweep" in text else tcnjax.Config).load("example.toml")

    # Nothing is overwritten, so a reader who comes from the README must find each name free.
    written = [name for line in commands(PAGES[0]) | commands(page) for name in outputs(line)]
    assert [name for name in written if written.count(name) > 1 or Path(name).exists()] == []


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_page_and_config_key_is_listed():
    readme, training = (ROOT / "README.md").read_text(), (ROOT / "docs/training.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    keys = tcnjax.Config.__dataclass_fields__
    assert [
        key for key in keys if f"`{key}`" not in training and f"`[{key}]`" not in training
    ] == []
