"""`filmstrip build`. Its flags are made from the table of options."""

import inspect
from dataclasses import Field, fields
from typing import Annotated, Any

from typer import Argument, Option

import filmstrip
from filmstrip._builder.options import Options

_FLAGS = [option for option in fields(Options) if option.metadata["flag"] is not False]


def build(
    source: Annotated[
        list[str],
        Argument(
            help="A folder; a CSV, TSV, text or JSON Lines manifest; image, tar, zip or Parquet "
            "files; a YOLO data.yaml; or a Benzina archive.",
            default_factory=list,  # a lone path goes to `archive`, and Typer would blame this one
            show_default=False,
        ),
    ],
    archive: Annotated[str, Argument(help="The file to write, such as train.arrow.")],
    **flags: Any,
) -> None:
    """Encode a set of images as an archive. A stopped build carries on when run again."""
    if not source:
        raise filmstrip.ArgumentError(f"give a source and the archive to write, not just {archive}")
    for option in _FLAGS:
        if option.metadata["flag"] == list[str]:  # it may be repeated, or have commas
            texts = flags[option.name] or ()
            flags[option.name] = [name.strip() for text in texts for name in text.split(",")]
    print(filmstrip.build(source, archive, **flags))


def _parameter(option: Field[Any]) -> inspect.Parameter:
    details = option.metadata
    flag = Option(
        f"--{option.name.replace('_', '-')}",
        help=details["help"],
        rich_help_panel=details["group"],
        metavar=details["metavar"],
    )
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=option.default,
        annotation=Annotated[details["flag"] or option.type, flag],
    )


*_paths, _ = inspect.signature(build).parameters.values()
build.__signature__ = inspect.Signature([*_paths, *map(_parameter, _FLAGS)])  # type: ignore[attr-defined]
