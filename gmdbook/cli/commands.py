"""The commands and their arguments. Each imports what it needs when it runs, so help is quick."""

import contextlib
import gc
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

import gmdbook as gb
from gmdbook.cli.output import check_free, remark, write_table
from gmdbook.errors import GmdbookError, check_choice

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="Images, one subfolder a class.")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `gmdbook fit` wrote.")]
Labels = Annotated[
    Path | None, typer.Option(metavar="CSV", help="A table of file names and their labels.")
]
LabelColumn = Annotated[
    str | None, typer.Option(metavar="HEADING", help="The table's column of labels.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on the Dask cluster at this address.")
]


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


@app.command(context_settings={"ignore_unknown_options": True})
def lab(
    words: Annotated[list[str] | None, typer.Argument(metavar="FOLDER, OPTIONS")] = None,
) -> int:
    """Open the book in JupyterLab.

    The chapters are copied to FOLDER (gmdbook-chapters by default), and your edits there are kept.
    Options after it, such as --no-browser or --port 8899, go to JupyterLab.
    """
    from gmdbook.book.lab import open_lab

    options = list(words or ())
    folder = Path(options.pop(0)) if options and not options[0].startswith("-") else None
    return open_lab(folder, options)


@app.command()
def html(folder: Annotated[Path, typer.Argument(metavar="FOLDER")] = Path("site")) -> None:
    """Write the book as static pages into FOLDER."""
    from gmdbook.book.site import build_site

    print(build_site(folder))


@app.command()
def fetch(names: Annotated[list[str], typer.Argument(metavar="NAME")]) -> None:
    """Download corpora: usps, mnist, orl or coil20.

    They go into the folder that GMDBOOK_DATA names, or else into your cache. For radiographs,
    blood-cells and eth80, the command says where to get them.
    """
    for name in names:
        print(gb.datasets.fetch(name.lower()))


@app.command()
def fit(
    folder: Folder,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The new file.")],
    labels: Labels = None,
    label_column: LabelColumn = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn from a folder of labelled images, and save the model."""
    check_free([output], overwrite)
    from gmdbook.cli.learning import read_examples

    data = read_examples(folder, labels, label_column)
    model = gb.InvariantClassifier().fit(data.image, data.label.values)
    output.parent.mkdir(parents=True, exist_ok=True)
    gb.save(model, output)
    remark(f"Learned {len(model.classes_)} classes from {len(data.label):,} images: {output}")


@app.command()
def predict(
    model: Model,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Images or folders.")],
    scheduler: Scheduler = None,
) -> None:
    """Classify images, and print CSV: file, label, confidence."""
    with _cluster(scheduler):
        with _starting_up():
            predictions = gb.classify_files(gb.load(model), paths)
            first = next(predictions)
        rows = (
            (*row[:2], f"{row.confidence:.4f}") for row in itertools.chain([first], predictions)
        )
        write_table(sys.stdout, ("file", "label", "confidence"), rows)


@app.command()
def evaluate(
    folder: Folder,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="REPORT", help="Instead of FOLDER-evaluation."),
    ] = None,
    labels: Labels = None,
    label_column: LabelColumn = None,
    group_column: Annotated[
        str | None,
        typer.Option(metavar="HEADING", help="The table's column of patients or other sources."),
    ] = None,
    folds: Annotated[int, typer.Option(min=2, metavar="N", help="The number of folds.")] = 5,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Measure the error on a folder, by cross-validation.

    The folder REPORT gets a confusion plot, a sheet of the mistakes and every prediction.
    """
    from gmdbook.cli.learning import read_examples, report_files, write_report

    files = report_files(folder, output)
    check_free(files, overwrite)
    with _cluster(scheduler):
        data = read_examples(folder, labels, label_column, group_column)
        model, groups = gb.InvariantClassifier(), data.get("group")
        result = gb.evaluation.k_fold(model, data.image, data.label.values, folds, groups)
    print(
        f"{result.error.item():.2f}% error, 95% interval {result.low.item():.2f}% to "
        f"{result.high.item():.2f}%: {result.errors.item():,} of {result.total.item():,} images, "
        f"in {result.fits} folds"
    )
    write_report(data, result, *files)
    remark(f"The plots and predictions are in {files[0].parent}")


@app.command()
def detect(
    model: Model,
    scenes: Annotated[list[Path], typer.Argument(metavar="SCENE", help="Images or folders.")],
    pictures: Annotated[
        Path | None,
        typer.Option("--pictures", "-o", metavar="FOLDER", help="Draw the objects on each scene."),
    ] = None,
    sizes: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="MIN MAX", help="Heights that a training image would have there."),
    ] = None,
    scales: Annotated[int | None, typer.Option(metavar="N", help="How many sizes to try.")] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="0..1", help="The least confidence; 0.3 by default.")
    ] = None,
    max_objects: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The most objects a scene.")
    ] = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Find objects in scenes, and print CSV with a row for each."""
    from gmdbook.cli import searching
    from gmdbook.io.folders import expand_folders

    files = expand_folders(scenes)
    targets = {} if pictures is None else searching.picture_files(files, pictures)
    check_free(targets.values(), overwrite)
    detector = searching.as_detector(
        gb.load(model), sizes=sizes, n_scales=scales, threshold=threshold
    )
    with _cluster(scheduler):
        rows = searching.object_rows(detector, files, max_objects, targets)
        write_table(sys.stdout, searching.HEADINGS, rows)


@app.command()
def reproduce(
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="Instead of data/results."),
    ] = None,
    show: Annotated[bool, typer.Option("--list", help="List the recipes, and run none.")] = False,
    scheduler: Scheduler = None,
) -> None:
    """Measure the papers' tables and figures.

    Without a NAME, every recipe whose corpora are here is run. An interrupted run carries on.
    """
    from gmdbook.experiments.report import markdown_table
    from gmdbook.experiments.runner import reproduce_each

    recipes = gb.experiments.find_recipes()
    for name in names or ():
        check_choice("NAME", name, list(recipes))
    chosen = [recipes[name] for name in names or recipes]
    if show:
        width = max((len(recipe.name) for recipe in chosen), default=0)
        for recipe in chosen:
            print(f"{recipe.name:{width}}  {recipe.title} [{', '.join(recipe.corpora)}]")
        return
    for recipe in () if names else recipes.values():
        if missing := [name for name in recipe.corpora if not gb.datasets.available(name)]:
            remark(f"Skipping {recipe.name}: see `gmdbook fetch {missing[0]}`.")
            chosen.remove(recipe)
    if not chosen:
        raise GmdbookError("No recipe has its corpora here. Start with `gmdbook fetch usps`.")
    with _cluster(scheduler):
        for result in reproduce_each(chosen, output):
            table = gb.experiments.result_table(result, output)
            print(f"{result}: {table.attrs['title']}\n\n{markdown_table(table)}", flush=True)


@contextlib.contextmanager
def _starting_up() -> Iterator[None]:
    """Pause the garbage collector, which would go through each library again as the next loads."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _cluster(address: str | None) -> contextlib.AbstractContextManager[None]:
    if address is None:
        return contextlib.nullcontext()
    try:
        from gmdbook.compute.cluster import connected
    except ImportError as error:
        raise GmdbookError("--scheduler needs an extra: pip install 'gmdbook[dask]'") from error
    return connected(address)
