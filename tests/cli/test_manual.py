"""The manual's links lead somewhere, and what it shows with the bundled model works."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from models import EXAMPLE

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", read(page), re.DOTALL)
    assert found
    return found


def anchors(page):
    titles = re.findall("^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "examples" / EXAMPLE.name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    wanted = {}
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", read(page)):
        wanted.setdefault(page.parent / file if file else page, set()).update(filter(None, [anchor]))
    for target, headings in wanted.items():
        assert target.exists()
        assert not headings or headings <= anchors(target), target


def test_the_readme_links_every_page():
    linked = {ROOT / file for file in re.findall(r"\]\(([\w./-]+)\)", read("README.md"))}
    assert linked >= set(PAGES[1:])


def test_the_python_blocks_of_the_examples_run(checkout, python):
    assert python("\n".join(blocks("examples/README.md", "python"))) == "7"


@pytest.mark.parametrize("page", ["README.md", "examples/README.md"])
def test_the_commands_find_the_sneaker(checkout, cli, page):
    commands = re.findall(r"caffe-lite (run examples/.*)", read(page))
    assert commands
    for command in commands:
        assert "class label score\n7 Sneaker" in cli(*shlex.split(command, comments=True))


def test_the_transcript_is_what_the_command_prints(checkout, cli):
    (transcript,) = blocks("docs/cli.md", "console")
    command, *shown = transcript.splitlines()
    assert cli(*command.split()[2:]).replace("\\", "/").split() == " ".join(shown).split()


def test_compat_is_there_after_importing_the_package(python):
    code = "import caffe_lite; caffe_lite.compat.install(); from caffe2.python import core; print(core.__name__)"
    assert python(code) == "caffe_lite.python.core"
