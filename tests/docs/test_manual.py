"""The manual is true: its links lead somewhere, its commands exist, and its blocks run."""

import json
import re
import runpy
import shlex
import sys
import time
from pathlib import Path
from typing import NamedTuple

import click
import pytest
from asyncua import Client
from click.testing import CliRunner

from exotherm.cli import main
from tests.docs.reference import PAGE, reference
from tests.live import plant_in_thread, running_plant
from twin.config.endpoint import find_endpoint
from twin.config.secrets import known_password
from twin.config.settings import load_settings
from twin.tags.declarations import User

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(?:<!-- run by (\S+) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Block(NamedTuple):
    run_by: str
    language: str
    text: str

    @property
    def runs_here(self):
        return not self.run_by and not re.match(r"(#|rem) Not run in CI: \S", self.text)

    @property
    def commands(self):
        """Each line as its variables and its words."""
        for line in self.text.replace("\\\n", " ").splitlines() if self.language == "sh" else ():
            words, variables = shlex.split(line, comments=True), {}
            while words and re.match(r"\w+=", words[0]):
                variables.update([words.pop(0).split("=", 1)])
            if words:
                yield variables, words


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    return [Block(*found) for found in BLOCK.findall(text_of(page))]


def prose(page):
    return BLOCK.sub("", text_of(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def parse(words):
    """The command's options, without running it."""
    command, context = main, click.Context(main)
    while isinstance(command, click.Group):
        _, command, words = command.resolve_command(context, words)
    return command.make_context(command.name, words, context).params


def test_the_reference_is_current():
    assert text_of(PAGE) == reference(), "run `make reference`"


async def test_the_reference_lists_each_tag_method_and_alarm_that_the_server_has_and_no_other(tmp_path):
    async def below(node):
        """Areas and units hold control modules, whose members have names of the form MODULE.ITEM."""
        names = set()
        for child in await node.get_children():
            name = child.nodeid.Identifier
            if child.nodeid.NamespaceIndex == 2:
                holds_more = "." not in name or name.startswith("Plant.")
                names |= await below(child) if holds_more else {name}
        return names

    async with running_plant(tmp_path, plant={"train": {}}) as plant:
        client = Client(plant.url, timeout=30)
        client.set_user("instructor")
        client.set_password(known_password(plant.settings, User.INSTRUCTOR))
        async with client:
            served = await below(client.nodes.objects)
    tags_and_methods, _, alarms = reference().partition("## Settings")[0].partition("## Alarms")
    first_cell = re.compile(r"^\| `([\w.]+)", re.MULTILINE)
    listed = {*first_cell.findall(tags_and_methods), *(f"Alarms.{name}" for name in first_cell.findall(alarms))}
    assert served == {name for name in listed if "Shadow." not in name}  # only a shadow serves those


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in text_of(PAGES[0])] == []


def test_every_command_is_listed():
    listed = set(re.findall(r"(?:`(?:exotherm )?|## )([a-z-]+)", text_of(ROOT / "docs/commands.md")))
    assert set(main.list_commands(click.Context(main))) <= listed


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@each_page
def test_commands_and_flags_exist_even_where_they_cannot_run(page):
    for block in blocks(page):
        assert (ROOT / block.run_by).exists()
        for _, words in block.commands:
            if words[0] == "exotherm":
                parse(words[1:])
    for name, rest in re.findall(r"`exotherm\s+([a-z-]+)([^`]*)`", prose(page)):
        command = main.get_command(click.Context(main), name)
        parts = command.commands.values() if isinstance(command, click.Group) else [command]
        flags = {flag for part in parts for option in part.params for flag in option.opts}
        assert set(re.findall(r"--[a-z-]+", rest)) <= flags | {"--help"}, name


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with plant_in_thread(tmp_path_factory.mktemp("manual")) as plant:
        time.sleep(1.2)  # so that an export with `--every 1` has a row
        yield plant


def exotherm(words, variables=None):
    result = CliRunner().invoke(main, words, env=variables, catch_exceptions=False)
    assert result.exit_code == 0, f"exotherm {shlex.join(words)}\n{result.output}"


def run(block):
    if named := re.match(r"# (\w+\.(?:py|yaml))\n", block.text):
        Path(named[1]).write_text(block.text, encoding="utf-8")
        if named[1] == "settings.yaml":
            load_settings(Path(named[1]))
    elif block.language == "python":
        Path("example.py").write_text(block.text, encoding="utf-8")
        runpy.run_path("example.py", run_name="__main__")
    elif block.language == "json":
        json.loads(block.text)
    for variables, words in block.commands:
        assert words[0] == "exotherm", f"say why this cannot run, or what runs it: {shlex.join(words)}"
        if words[1] == "up":
            # The module's plant stands in for it; tests/exotherm/launcher runs the real one.
            load_settings(parse(words[1:])["config"])
        elif words[1] == "shadow":
            # It reads the module's plant once; tests/exotherm/shadow keeps one running.
            exotherm([*words[1:], "--once", "--server", find_endpoint(load_settings()).url])
        else:
            exotherm(words[1:], variables)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(block.runs_here and block.language != "text" for block in blocks(page))],
    ids=lambda page: page.name,
)
def test_blocks_run(page, live, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setenv("EXOTHERM_STATE_DIR", str(live.settings.state_dir))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    exotherm(["load", "nominal"])
    exotherm(["step", "2"])
    for block in blocks(page):
        if block.runs_here:
            run(block)
