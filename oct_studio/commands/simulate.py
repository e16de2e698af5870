"""`oct-studio simulate`."""

import argparse
import json
from pathlib import Path

from oct_studio import api
from oct_studio.commands.arguments import Run, add_output
from oct_studio.core.errors import UserError
from oct_studio.pipeline.output import Destination


def configure(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("--kind", choices=("scan", "map", "series"), default="scan")
    parser.add_argument("--health", choices=("healthy", "glaucoma"), default="healthy")
    parser.add_argument("--count", type=int, default=1, help="how many eyes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pattern", default="disc", help="such as disc, macula or wide")
    parser.add_argument("--look", default="cirrus", help="spectralis, cirrus, rtvue or topcon")
    parser.add_argument("--json", action="store_true", help="print one JSON line per exam")
    add_output(parser, required=True)
    return _simulate


def _simulate(arguments: argparse.Namespace) -> bool:
    from oct_studio.simulate import simulate_exams

    choices = {name: getattr(arguments, name) for name in ("kind", "health", "count", "seed", "pattern", "look")}
    destination = Destination(arguments.output, "h5", arguments.force, [])
    if not destination.is_folder and (arguments.count > 1 or arguments.kind == "series"):
        raise UserError("Several exams cannot go to one file. Use -o FOLDER.")
    for stem, exam in simulate_exams(**choices):
        target = destination.name_for(Path(f"{stem}.h5"))
        destination.check(Path(stem), target)
        api.save(exam, target, force=True)
        record = {"input": None, "error": None, **api.info(exam), "output": str(target)}
        print(json.dumps(record) if arguments.json else target, flush=True)
    return True
