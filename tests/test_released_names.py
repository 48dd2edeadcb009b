"""A program that follows the manual of a release keeps its names, import paths and arguments."""

import inspect
import pkgutil
from pathlib import Path

import typer

from gmdbook.cli.commands import app

TEXT = Path(__file__).with_name("released_names.txt").read_text("utf-8")
LINES = [line.split() for line in TEXT.splitlines() if not line.startswith("#")]
USES = {name: set(arguments) for name, *arguments in LINES}


def lost_arguments(name, arguments):
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return {"itself"}
    parameters = inspect.signature(found).parameters if arguments else {}
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return set() if takes_any else arguments - parameters.keys()


def test_every_name_is_where_it_was_and_takes_its_arguments():
    lost = {name: lost_arguments(name, used) for name, used in USES.items() if "." in name}
    assert len(lost) > 150
    assert {name: what for name, what in lost.items() if what} == {}


def test_every_command_takes_its_options():
    commands = typer.main.get_command(app).commands
    for name in (name for name in USES if "." not in name):
        assert USES[name] <= {option for each in commands[name].params for option in each.opts}
