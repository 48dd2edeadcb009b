"""The list of commands. Each imports what it needs when it runs, so help is quick."""

from typing import Annotated

import typer

import gmdbook as gb
from gmdbook.cli.book import html, lab
from gmdbook.cli.detect import detect
from gmdbook.cli.evaluate import evaluate
from gmdbook.cli.fit import fit
from gmdbook.cli.predict import predict
from gmdbook.cli.reproduce import fetch, reproduce

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gmdbook {gb.__version__}")
        raise typer.Exit


@app.callback()
def gmdbook(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Recognise images in spite of shifts, slant, size and local distortion."""


app.command(context_settings={"ignore_unknown_options": True})(lab)
for command in (html, fetch, fit, predict, evaluate, detect, reproduce):
    app.command()(command)
