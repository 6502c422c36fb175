"""The `filmstrip` command. Its modules import what is slow only when a command runs."""

import io
import sys
import warnings
from typing import Annotated

import typer

import filmstrip
from filmstrip._cli import bench, doctor, reading, writing
from filmstrip._errors import escaped

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(writing.build)
app.command()(reading.info)
app.command()(reading.verify)
app.command()(writing.merge)
app.command()(writing.edit)
app.command()(writing.extract)
app.command()(reading.preview)
app.command()(bench.bench)
app.command()(doctor.doctor)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"filmstrip {filmstrip.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Build and inspect H.265 image archives for PyTorch."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # names come in scripts that a locale may lack
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"warning: {escaped(str(message))}\n"
    try:
        app(prog_name="filmstrip")
    except filmstrip.Error as error:
        sys.exit(f"error: {escaped(' '.join(str(error).splitlines()))}")
