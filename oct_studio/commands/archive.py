"""The `archive` command: search a DICOM archive, fetch from it, and send signed reports to it."""

import argparse
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path

from oct_studio import archive
from oct_studio.archive import ArchivedStudy, Server
from oct_studio.archive.sending import is_ours
from oct_studio.commands.arguments import Run, add_inputs, add_parameters, add_settings, study_from
from oct_studio.commands.console import Meter, print_record
from oct_studio.core.errors import UserError
from oct_studio.core.parsing import parse_fact
from oct_studio.pipeline.jobs import run_plugin
from oct_studio.pipeline.study import Input, Study
from oct_studio.plugin import registry

_REPORT = "report"


def configure(parser: argparse.ArgumentParser) -> Run:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        own = actions.add_parser(name, help=summary, description=summary)
        _add_server(own)
        return own

    for name, summary in (("search", "List studies of eyes."), ("fetch", "Fetch those studies into a folder.")):
        own = action(name, summary)
        own.add_argument("--patient", default="", help="a patient's code, in which * and ? are wildcards")
        own.add_argument("--date", help="the day of the study")
        own.add_argument("--since", metavar="DATE", help="the first day")
        own.add_argument("--until", metavar="DATE", help="the last day")
        own.add_argument("--json", action="store_true", help="print one JSON line per study")
        if name == "fetch":
            own.add_argument("-o", "--output", required=True, type=Path, metavar="FOLDER", help="where to put them")
        own.set_defaults(act=_search_or_fetch)
    send = action("send", "Send each exam's signed report, or DICOM files that OCT Studio wrote.")
    add_inputs(send)
    send.add_argument("--json", action="store_true", help="print one JSON line per input")
    options = add_parameters(send, _REPORT)
    add_settings(send, but=options)
    send.set_defaults(act=partial(_send, options))
    return lambda arguments: arguments.act(arguments)


def _add_server(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the archive")
    group.add_argument("--server", dest="address", required=True, metavar="AE@HOST:PORT", help="where it is")
    group.add_argument("--our-name", default=Server.our_name, metavar="AE", help="our AE title (default %(default)s)")
    group.add_argument("--tls", action="store_true", help="encrypt, and check its certificate")
    group.add_argument("--ca-file", metavar="PEM", help="the certificates to trust, if not the system's")
    group.add_argument("--certificate", metavar="PEM", help="our own, if it asks for one")
    group.add_argument("--key", metavar="PEM", help="that certificate's private key")
    port = "where an archive without C-GET sends what we fetch (default %(default)s)"
    group.add_argument("--listen-port", type=int, default=Server.listen_port, metavar="PORT", help=port)
    silence = "how long it may stay silent (default %(default)s)"
    group.add_argument("--timeout-s", type=float, default=Server.timeout_s, metavar="SECONDS", help=silence)


def _server(arguments: argparse.Namespace) -> Server:
    return Server(**{field.name: getattr(arguments, field.name) for field in fields(Server)})


def _search_or_fetch(arguments: argparse.Namespace) -> bool:
    if arguments.date and (arguments.since or arguments.until):
        raise UserError("Give --date, or --since and --until, but not both.")
    server, meter = _server(arguments), Meter()
    days = (parse_fact("date", day or arguments.date or "") for day in (arguments.since, arguments.until))
    if not (studies := archive.search(server, arguments.patient, *days)):
        raise UserError(f"{server.name} has no such study of an eye.")
    for study in studies:
        record, text = {"input": study.uid, "error": None, **asdict(study)}, _line(study)
        if "output" in arguments:
            (fetched,) = archive.fetch(server, [study], arguments.output, meter)
            meter.clear()
            record |= {"output": str(fetched.folder), "files": fetched.files, "new_files": fetched.new_files}
            text += f"\n  {fetched.new_files} new of {fetched.files} files, in {fetched.folder}"
        print_record(record, arguments.json, text)
    return True


def _line(study: ArchivedStudy) -> str:
    parts = study.patient, study.name, study.date, " ".join(study.modalities), study.description
    return "  ".join(filter(None, parts))


def _send(options: list[str], arguments: argparse.Namespace) -> bool:
    server, study, went_well = _server(arguments), study_from(arguments), True
    for one in study.inputs:
        record = {"input": one.name, "error": None, "study": None}
        try:
            record["study"] = _send_one(server, study, one, {name: getattr(arguments, name) for name in options})
        except UserError as error:
            record["error"], went_well = str(error), False
        print_record(record, arguments.json, "" if record["error"] else f"{one.name}: sent to {server.name}.")
    return went_well


def _send_one(server: Server, study: Study, one: Input, options: dict) -> str:
    if is_ours(one.path):
        return archive.send_file(server, one.path)
    if not (options.get("signed_by") or "").strip():
        raise UserError("Only a signed report is sent. Give --signed-by NAME.")
    exam, meter = one.load(), Meter()
    result = run_plugin(registry.find(_REPORT), exam, study.settings, options, meter)
    meter.clear()
    return archive.send_report(server, exam, result.pdf or b"")
