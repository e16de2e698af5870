"""The commands that make and keep models: `train` and `models`."""

import argparse
import json
from dataclasses import asdict
from functools import partial
from pathlib import Path

from oct_studio.commands.arguments import Run, add_device, add_flags, add_inputs, add_output, study_from
from oct_studio.commands.console import Meter
from oct_studio.core.errors import UserError
from oct_studio.learn import cards, library
from oct_studio.pipeline.output import check_free, check_model_free
from oct_studio.pipeline.study import Study
from oct_studio.plugin import registry
from oct_studio.plugin.contract import Training
from oct_studio.plugin.parameters import Parameter, parameters_in


def configure_train(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("plugin", choices=[plugin.id for plugin in registry.plugins().values() if plugin.trainer])
    add_inputs(parser, "exams to learn from, or a folder of them")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="the public data sets, to remake a shipped model")
    parser.add_argument("--model", default="", help="the model to start from, unless it is the default")
    parser.add_argument("--steps", type=int, help="how many steps to train for")
    parser.add_argument("--minutes", type=float, help="how long to train for")
    add_device(parser)
    parser.add_argument("--json", action="store_true", help="print the model's card as JSON")
    add_output(parser, required=True)
    own: dict[str, Parameter] = {}
    for plugin in registry.plugins().values():
        if plugin.training_options:
            new = [one for one in parameters_in(plugin.load(plugin.training_options)) if one.name not in own]
            add_flags(parser.add_argument_group(f"for {plugin.id}"), new)
            own |= {one.name: one for one in new}
    return partial(_train, list(own.values()))


def _train(own: list[Parameter], arguments: argparse.Namespace) -> bool:
    plugin, folder = registry.find(arguments.plugin), Path(arguments.output)
    check_model_free(folder, arguments.force)
    if bool(arguments.inputs or arguments.manifest) == bool(arguments.data):
        raise UserError("Give either exams to learn from, or --data to remake a shipped model.")
    exams = Study([]) if arguments.data else study_from(arguments)
    given = [one.name for one in own if getattr(arguments, one.name) not in (one.default, [])]
    options = {name: getattr(arguments, name) for name in ("data", "model", "steps", "minutes", "device", *given)}
    meter = Meter()
    card = plugin.train(Training.of(folder, exams=exams, rows=exams.rows, **options), meter)
    meter.clear()
    print(json.dumps({"output": str(folder), "error": None, **asdict(card)}) if arguments.json else card.as_text())
    return True


def configure_models(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("action", nargs="?", choices=("list", "show", "import", "export", "adopt"), default="list")
    parser.add_argument("model", nargs="?", metavar="MODEL", help="a name from the list, or a folder or zip file")
    parser.add_argument("--json", action="store_true", help="print one JSON line per model")
    add_output(parser, required=False)
    return _models


def _models(arguments: argparse.Namespace) -> bool:
    action, chosen = arguments.action, arguments.model
    if (action == "list") == bool(chosen) or (action == "export") != bool(arguments.output):
        raise UserError("Use: models, models show|import|adopt MODEL, or models export MODEL -o FILE.zip.")
    if action == "export":
        check_free(Path(arguments.output), arguments.force)
        library.export(chosen, Path(arguments.output))
    elif action == "import":
        chosen = library.bring_in(Path(chosen))
    elif action == "adopt":
        chosen = library.adopt(chosen)
    for folder, card in [library.find(chosen)] if chosen else cards.all_models().items():
        is_default = folder == cards.model_folder(card.task, must_exist=False)
        if arguments.json:
            print(json.dumps({"id": folder.name, "default": is_default, **asdict(card)}))
        else:
            about = f"{card.as_text()}\n" if action in ("list", "show") else card.name
            print(f"[{folder.name}]{' (the default)' if is_default else ''} {about}")
    return True
