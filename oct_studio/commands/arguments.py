"""Flags that several commands share, plugins' own commands among them."""

import argparse
import glob
import os
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any, get_args

from oct_studio.commands.console import print_skipped
from oct_studio.core.errors import UserError
from oct_studio.core.facts import CHOICES, Facts
from oct_studio.core.parsing import DateOrder, parse_fact
from oct_studio.formats.tables import manifest
from oct_studio.measure.settings import Settings
from oct_studio.pipeline.eye_tables import EyeTables
from oct_studio.pipeline.jobs import SETTINGS
from oct_studio.pipeline.path_pattern import PathPattern
from oct_studio.pipeline.study import Study
from oct_studio.plugin import registry
from oct_studio.plugin.parameters import Parameter, parameters_in, parameters_of

#: Runs a command, and says whether all went well.
Run = Callable[[argparse.Namespace], bool]

_FACT_HELP = {
    "axial_um": "µm per pixel in depth",
    "lateral_um": "µm between A-scans (of the first B-scan)",
    "bscan_um": "µm between the B-scans of a raster",
    "size_mm": "the extent on the fundus; it makes a 2D .npy a thickness map",
    "layer": "what a map shows (default rnfl). Of a scan, the layer to map: also retina, rpe or choroid",
    "pattern": "how the B-scans lie",
    "first_bscan": "where a raster starts",
    "circle_order": "the quadrants that a circle passes, from its first A-scan",
    "eye": "OD is the right eye, OS the left",
    "patient": "a code, never a name",
    "age": "in years",
    "date": "of the exam, as YYYY-MM-DD",
    "axial_length_mm": "of the eye",
}


def add_inputs(
    parser: argparse.ArgumentParser,
    about: str = "an exam, scan or map, a folder of B-scans, or a folder of any of those",
) -> None:
    """Inputs or a manifest, and the flags for what they do not say."""
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help=about)
    parser.add_argument("--manifest", type=Path, metavar="CSV", help="inputs and their facts, a row each")
    add_facts(parser)
    about = "read those from the folders' names, as in {patient}/{date}/{eye}"
    parser.add_argument("--path-pattern", default="", metavar="PATTERN", help=about)
    about = "of the dates in the manifest or the folders' names, where they could be read in several ways"
    parser.add_argument("--date-order", choices=get_args(DateOrder), help=about)
    parser.add_argument("--override", action="store_true", help="let those flags and a manifest win over the files")


def check_format(arguments: argparse.Namespace) -> None:
    if arguments.format and not arguments.output:
        raise UserError("--format needs -o FOLDER.")


def expand_wildcards(names: Iterable[str]) -> list[str]:
    """Windows leaves `*` and `?` to the program. A name that exists, or that matches nothing, stays as it is."""

    def matches(name: str) -> list[str]:
        if not {"*", "?"} & set(name) or os.path.lexists(name):
            return []
        return sorted(glob.glob(name.replace("[", "[[]"), recursive=True))  # noqa: PTH207

    return [match for name in names for match in matches(name) or [name]]


def rows_from(arguments: argparse.Namespace) -> list[manifest.Row]:
    if bool(arguments.inputs) == bool(arguments.manifest):
        raise UserError("Give either inputs or a --manifest.")
    rows = [manifest.Row(name, Path(name)) for name in expand_wildcards(arguments.inputs)]
    rows = rows or manifest.read(arguments.manifest, arguments.date_order)
    if not rows:
        raise UserError(f"{arguments.manifest} lists no inputs.")
    return rows


def add_eye_tables(parser: argparse.ArgumentParser) -> None:
    for flag, about in (("--fields", "tables or DICOM files of visual fields"), ("--sectors", "tables of sectors")):
        about += ", matched by patient, eye and date"
        parser.add_argument(flag, nargs="+", action="extend", default=[], metavar="FILE", help=about)
    parser.add_argument("--point-order", choices=("right-eye", "printed"), help="of a left eye in a table of fields")


def eye_tables_from(arguments: argparse.Namespace) -> EyeTables | None:
    if "sectors" not in arguments or "point_order" not in arguments:
        return None
    fields, sectors = (tuple(map(Path, expand_wildcards(names))) for names in (arguments.fields, arguments.sectors))
    return EyeTables(fields, sectors, arguments.point_order, arguments.date_order)


def add_output(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument("-o", "--output", metavar="PATH", required=required, help="where to write")
    parser.add_argument("--force", action="store_true", help="replace what is there")


def add_csv(parser: argparse.ArgumentParser, each: str) -> None:
    parser.add_argument("--csv", type=Path, metavar="FILE", help=f"write the results as a table, a row per {each}")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=("auto", "cpu", "cuda", "mps"), default="auto", help="where models run")


def add_facts(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for what a file does not say")
    for name, text in _FACT_HELP.items():
        flag = "--" + name.replace("_", "-")
        if name == "size_mm":
            group.add_argument(flag, nargs=2, metavar=("WIDTH", "HEIGHT"), help=text)
        else:
            group.add_argument(flag, nargs=1, metavar="|".join(CHOICES.get(name, ())) or "VALUE", help=text)


def add_parameters(parser: argparse.ArgumentParser, plugin_id: str, only: Collection[str] = ()) -> list[str]:
    """A flag for each of a plugin's parameters, or `only` for these, unless a fact has it. Returns their names."""
    parameters = [one for one in parameters_of(registry.find(plugin_id)) if one.name in only or not only]
    add_flags(parser, [parameter for parameter in parameters if parameter.name not in _FACT_HELP])
    return [parameter.name for parameter in parameters]


def add_settings(parser: argparse.ArgumentParser, but: Collection[str] = ()) -> list[str]:
    """A flag for each measurement setting, `but` for these. Returns their names."""
    group = parser.add_argument_group("how to measure")
    return add_flags(group, [setting for setting in parameters_in(Settings) if setting.name not in but])


def add_flags(parser: Any, parameters: list[Parameter]) -> list[str]:
    """A flag for each parameter, on a parser or a group of one. Returns their names."""
    for parameter in parameters:
        flag = "--" + parameter.name.replace("_", "-")
        add = partial(parser.add_argument, flag, default=parameter.default, help=parameter.help.replace("%", "%%"))
        if isinstance(parameter.default, bool):
            add(action=argparse.BooleanOptionalAction)
        elif isinstance(parameter.default, tuple):
            add(action="extend", nargs="+" if parameter.is_path else 1, default=list(parameter.default))
        else:
            add(type=type(parameter.default), choices=parameter.choices or None)
    return [parameter.name for parameter in parameters]


def settings_from(arguments: argparse.Namespace) -> Settings:
    return Settings(**{name: getattr(arguments, name) for name in SETTINGS if name in arguments})


def pattern_from(arguments: argparse.Namespace) -> PathPattern | None:
    return PathPattern(arguments.path_pattern, arguments.date_order) if arguments.path_pattern else None


def study_from(arguments: argparse.Namespace) -> Study:
    """Of the flags of `add_inputs` and, if it was called, `add_settings`. Files that it skips are named on stderr."""
    given = rows_from(arguments), facts_from(arguments), settings_from(arguments)
    study = Study(*given, arguments.override, pattern_from(arguments))
    for path, reason in study.skipped.items():
        print_skipped(path, reason)
    return study


def facts_from(arguments: argparse.Namespace) -> Facts:
    return Facts(**{name: parse_fact(name, " ".join(getattr(arguments, name) or ())) for name in _FACT_HELP})
