"""The command line. Each subcommand imports what it needs, so that `--help` is fast."""

import atexit
import json
import os
import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer import Argument, Option

import augray
from augray.errors import escape_control_codes, sanitize_message

if TYPE_CHECKING:
    from augray.publish.results import SweepResult

app = typer.Typer(
    help=augray.__doc__,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

METRIC_HELP = "The deciding metric: accuracy, balanced_accuracy, macro_f1, auc, log_loss..."
POSITIVE_HELP = "Of two classes, the one whose recall is the sensitivity."
Target = Annotated[str, Argument(help="A sweep file, a directory of images or a table of labels.", metavar="TARGET")]
SweepPath = Annotated[Path, Argument(help="The directory of a sweep.", metavar="DIR")]
ModelPath = Annotated[Path, Argument(help="A sweep's model/ directory.", metavar="MODEL")]
Address = Annotated[str | None, Option(help="A Ray cluster to attach to, such as auto.")]

# Each flag overrides the sweep file's key of the same name.
IMAGE_FLAGS = {
    "data": (str, "The location of the sweep file's data."),
    "methods": (str, "Comma-separated names, or default; see `augray methods`. Without it, `run` searches."),
    "code": (str, "Python files that define your own methods."),
    "size": (str, "The side of the images in pixels, as the network sees them, or several."),
    "augment_size": (int, "The side at which they are stored and augmented."),
    "copies": (int, "New images per original, for methods that can make any number."),
    "seed": (int, "For the folds and for every random draw."),
    "images": (str, "The directory that a table's paths are relative to."),
    "path_column": (str, "A table's column of file names."),
    "label_column": (str, "A table's column of labels."),
    "group_column": (str, "A table's column of groups, such as patients, or none."),
    "fold_column": (str, "A table's column of folds, or of train, val and test."),
    "fold_file": (str, "A table of paths and folds, such as an earlier folds.csv."),
    "encoding": (str, "The encoding of a table that is not Unicode, such as windows-1252."),
    "pattern": (str, "A regular expression that finds label and group in file names."),
    "fit": (str, "How images are made square: squash, crop or pad."),
    "bands": (str, "The band to read as grey, or three to read as RGB, such as 4,1,2."),
    "skip_bad": (bool, "Skip the files that cannot be read."),
}
TRAINING_FLAGS = {
    "time_budget": (str, "How long a search may take, such as 90s or 2h. The default is 10m."),
    "recipe": (str, "probe, fast or paper, or several. For named methods, fast with a GPU and probe without."),
    "model": (str, "A safetensors file, or one or several timm backbones."),
    "steps": (int, "Optimizer steps per trial."),
    "balanced": (bool, "Give every class the same weight in training."),
    "folds": (int, "Folds of cross-validation."),
    "repeats": (int, "How many times the folds are drawn."),
    "replicates": (int, "Models per method and fold."),
    "test_fraction": (float, "The fraction of the images to keep as an untouched test set."),
    "validation_folds": (int, "With a predefined test set, choose by this many folds of the training images."),
    "train_fraction": (str, "The fractions of the training images to use, such as 0.3,0.7."),
    "views": (str, "Also predict over views: mirror, flips, dihedral, zoom or mirror_zoom."),
    "metric": (str, METRIC_HELP),
    "positive": (str, POSITIVE_HELP),
    "store": (str, "A shared directory or s3:// URI for stored artifacts."),
}


def _register_with_flags(flags: dict[str, tuple[Any, str]]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register a subcommand whose `**settings` are `flags`."""

    def register_command(command: Any) -> Any:
        parameters = list(signature(command).parameters.values())[:-1]
        for name, (value_type, description) in flags.items():
            annotation = Annotated[value_type | None, Option(f"--{name.replace('_', '-')}", help=description)]  # type: ignore[valid-type]
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
        command.__signature__ = Signature(parameters)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return app.command()(command)

    return register_command


@_register_with_flags(IMAGE_FLAGS | TRAINING_FLAGS)
def run(
    target: Target,
    out: Annotated[str | None, Option(help="The sweep's directory. The default is runs/NAME.")] = None,
    address: Address = None,
    **settings: Any,
) -> None:
    """Compare networks and augmentations, and ship the best model."""
    with redirect_stdout(sys.stderr):  # So that what the user's code prints goes to the log.
        result = augray.run(target, out=out, address=address, **settings)
    _print_result(result)


@_register_with_flags(IMAGE_FLAGS | TRAINING_FLAGS)
def check(
    target: Target, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False, **settings: Any
) -> None:
    """Show what is in the data, the plan, its time and disk."""
    result = augray.check(target, quiet=False, **settings)
    if as_json:
        print(json.dumps(asdict(result), indent=2))
    else:
        _print_rich(result)


@_register_with_flags(IMAGE_FLAGS)
def preview(target: Target, out: Annotated[Path, Option(help="The PNG file to write.")], **settings: Any) -> None:
    """Draw a sheet of your images under each method."""
    print(f"Wrote {augray.preview(target, out=out, **settings)}.")


@_register_with_flags(IMAGE_FLAGS)
def augment(target: Target, out: Annotated[Path, Option(help="The directory to write.")], **settings: Any) -> None:
    """Write new images as DIR/<method>/<class>/*.png."""
    print(f"Wrote {augray.augment(target, out=out, **settings):,} images to {out}.")


@app.command()
def methods() -> None:
    """List the built-in methods."""
    table = Table("method", "alias", "images", "default", "what it does", box=None, pad_edge=False)
    for method in augray.methods.describe():
        summary = Text(f"{method.summary} Colour only." if method.needs_colour else method.summary)
        summary.append(f" [{', '.join(method.parameters)}]" if method.parameters else "", "dim")
        table.add_row(method.name, method.alias, method.images, "yes" if method.is_default else "", summary)
    _print_rich(table)


@app.command()
def fuse(
    sweeps: Annotated[list[str], Argument(help="Finished sweeps, or runs:/ID in MLflow.", metavar="DIR...")],
    out: Annotated[str, Option(help="The directory to write.")],
    members: Annotated[str | None, Option(help="Ship exactly these comma-separated rows.")] = None,
    rule: Annotated[str | None, Option(help="Or select them by a rule: sum, greedy or best.")] = None,
    max_members: Annotated[int | None, Option(help="The maximum number that the rule may select.")] = None,
    metric: Annotated[str | None, Option(help=METRIC_HELP)] = None,
    positive: Annotated[str | None, Option(help=POSITIVE_HELP)] = None,
    address: Address = None,
) -> None:
    """Make ensembles from finished sweeps on the same folds."""
    selection: dict[str, Any] = {"members": members, "rule": rule, "max_members": max_members, "metric": metric}
    _print_result(augray.fuse(sweeps, out=out, positive=positive, address=address, **selection))


@app.command()
def ui(directory: SweepPath, port: Annotated[int, Option(help="On 127.0.0.1.")] = 5000) -> None:
    """Open the MLflow UI on a sweep."""
    augray.ui(directory, port)


@app.command()
def predict(
    model: ModelPath,
    paths: Annotated[list[str], Argument(help="Images, directories, or tables of paths.", metavar="PATH...")],
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each class.")] = False,
    low_precision: Annotated[bool, Option("--low-precision", help="Use bf16 where the hardware has it.")] = False,
    address: Address = None,
) -> None:
    """Print path,label,confidence as CSV."""
    summary = augray.predict(
        model, paths, sys.stdout, probabilities=probabilities, low_precision=low_precision, address=address
    )
    for note in summary.format_notes():
        print(sanitize_message(note), file=sys.stderr)
    if summary.unreadable:
        raise typer.Exit(1 if summary.predicted_count else 2)


@app.command()
def export(
    model: ModelPath,
    out: Annotated[Path, Option(help="The .onnx file to write.")],
    check_on: Annotated[str | None, Option(help="Your own images, to check the export on.")] = None,
) -> None:
    """Write the whole ensemble as one ONNX model."""
    print(augray.export(model, out, check_on))


@app.command()
def status(directory: SweepPath) -> None:
    """Show the trials done, running and failed."""
    _print_rich(augray.status(directory))


@app.command()
def prune(directory: SweepPath) -> None:
    """Delete intermediate artifacts. Results stay."""
    print(f"Freed {augray.prune(directory) / 1e6:,.0f} MB.")


def _print_rich(*renderables: Any) -> None:
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 120)
    for renderable in renderables:
        console.print(renderable, soft_wrap=isinstance(renderable, str) and not console.is_terminal)


def _print_result(result: SweepResult) -> None:
    _print_rich("", result.build_summary_table(), *map(sanitize_message, result.answer), "")
    print(escape_control_codes(result.format_next_steps()))


def run_command(arguments: list[str]) -> int:
    """Run the command line `arguments` and return the exit status."""
    try:
        return app(arguments, standalone_mode=False) or 0
    except typer.TyperException as error:  # Typer's own message would repeat every argument, however many.
        message = error.format_message()
        print(f"error: {sanitize_message(message)} See `augray --help`." if arguments else message, file=sys.stderr)
        return 2
    except (augray.InputError, augray.IncompleteError, OSError) as error:
        print(f"error: {sanitize_message(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, augray.InputError) else 1


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # Both raise KeyboardInterrupt, also in a background job.
        signal.signal(number, signal.default_int_handler)
    exit_status = 1

    @atexit.register  # Registered first, so it runs after the exit handlers of the libraries.
    def skip_finalization() -> None:
        """Exit without freeing the objects that PyTorch imported, which takes two seconds."""
        sys.stdout.flush()
        os._exit(exit_status)

    exit_status = run_command(sys.argv[1:])
    sys.exit(exit_status)
