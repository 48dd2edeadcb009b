"""``gmdbook fetch`` and ``gmdbook reproduce``."""

from pathlib import Path
from typing import Annotated

import typer

import gmdbook as gb
from gmdbook.cli.options import Scheduler, cluster
from gmdbook.cli.output import remark
from gmdbook.errors import GmdbookError, check_choice


def fetch(names: Annotated[list[str], typer.Argument(metavar="NAME")]) -> None:
    """Download corpora: usps, mnist, orl or coil20.

    They go into the folder that GMDBOOK_DATA names, or else into your cache. For radiographs,
    blood-cells and eth80, the command says where to get them.
    """
    for name in names:
        print(gb.datasets.fetch(name.lower()))


def reproduce(
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="Instead of data/results."),
    ] = None,
    corpus: Annotated[
        str | None, typer.Option(metavar="NAME", help="Another corpus, or a folder of images.")
    ] = None,
    distance: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help='Such as "Distortion(r=2)", in place of the Euclidean.'),
    ] = None,
    show: Annotated[bool, typer.Option("--list", help="List the recipes, and run none.")] = False,
    scheduler: Scheduler = None,
) -> None:
    """Measure the papers' tables and figures.

    Without a NAME, every recipe whose corpora are here is run. An interrupted run carries on.
    """
    from gmdbook.experiments.report import markdown_table
    from gmdbook.experiments.runner import reproduce_each
    from gmdbook.experiments.variants import parse_distance, variant

    recipes = gb.experiments.find_recipes()
    for name in names or ():
        check_choice("NAME", name, list(recipes))
    chosen = [recipes[name] for name in names or recipes]
    if show:
        width = max((len(recipe.name) for recipe in chosen), default=0)
        for recipe in chosen:
            options = " (takes --distance)" * recipe.any_distance
            print(f"{recipe.name:{width}}  {recipe.title} [{', '.join(recipe.corpora)}]{options}")
        return
    if corpus is not None or distance is not None:
        if not names:
            raise GmdbookError("--corpus and --distance need the NAME of a recipe: see --list.")
        other = None if distance is None else parse_distance(distance)
        chosen = [variant(recipe, corpus, other) for recipe in chosen]
    for recipe in () if names else recipes.values():
        if missing := [name for name in recipe.corpora if not gb.datasets.available(name)]:
            remark(f"Skipping {recipe.name}: see `gmdbook fetch {missing[0]}`.")
            chosen.remove(recipe)
    if not chosen:
        raise GmdbookError("No recipe has its corpora here. Start with `gmdbook fetch usps`.")
    with cluster(scheduler):
        for result in reproduce_each(chosen, output):
            table = gb.experiments.result_table(result, output)
            print(f"{result}: {table.attrs['title']}\n\n{markdown_table(table)}", flush=True)
