"""Search, fetch and send, against a real Orthanc and against archives that misbehave. All are on loopback."""

import io
import shutil
import socket
import sys
from dataclasses import replace

import numpy as np
import pydicom
import pypdf
import pytest
from PySide6.QtTest import QTest

from archives import LOOPBACK, Orthanc, certificate, free_port, scripted
from clinic_files import write_dicom
from oct_studio import api, archive, exports
from oct_studio.api import UserError
from oct_studio.archive import Server
from oct_studio.core.errors import Cancelled
from oct_studio.formats import discovery
from oct_studio.gui.archive import FetchDialog, SendDialog

PIXELS = np.random.default_rng(7).integers(0, 255, (3, 40, 26), np.uint8)
PERSON = {"SpecificCharacterSet": "ISO_IR 192", "PatientName": "Müller^Ève", "PatientBirthDate": "19500607"}


def frames(folder, study="1.2.5", **attributes):
    """A scan in three files."""
    folder.mkdir(exist_ok=True)
    shared = {"Modality": "OPT", "StudyInstanceUID": study, "SeriesInstanceUID": f"{study}.1", **attributes}
    return [write_dicom(folder / f"{study}-{i}", PIXELS[i : i + 1], InstanceNumber=i + 1, **shared) for i in range(3)]


def exams_in(folder):
    return discovery.list_folder(folder).exams if folder.exists() else []


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory, cases):
    """It holds P1's circle with its localizer, a later scan of theirs, P10's scan, and a CT."""
    folder, server = tmp_path_factory.mktemp("files"), Orthanc(tmp_path_factory.mktemp("orthanc"))
    try:
        api.export(api.load(cases / "files/circle.vol"), "pixels", folder / "circle.dcm")
        for path in list(folder.iterdir()):
            dataset = pydicom.dcmread(path)
            dataset.update({**PERSON, "PatientID": "P1", "StudyInstanceUID": "1.2.4", "AccessionNumber": "A4"})
            dataset.Manufacturer = "Heidelberg Engineering"
            dataset.save_as(path)
        frames(folder, "1.2.5", PatientID="P1", StudyDate="20210301", **PERSON)
        frames(folder, "1.2.6", PatientID="P10", StudyDate="20210301")
        frames(folder, "1.2.7", PatientID="P1", Modality="CT", **PERSON)
        server.upload(*folder.iterdir())
        yield server
    finally:
        server.stop()


def reports_in(orthanc, study):
    query = f'{{"Level": "Instance", "Query": {{"StudyInstanceUID": "{study}", "Modality": "DOC"}}}}'
    return [orthanc.rest(f"instances/{one}/simplified-tags") for one in orthanc.rest("tools/find", query.encode())]


def test_search_by_patient_and_date(orthanc):
    def uids(*terms):
        return [study.uid for study in archive.search(orthanc.server(), *terms)]

    assert uids("P1") == ["1.2.4", "1.2.5"]
    assert uids("P1*", "2021-01-01") == ["1.2.5", "1.2.6"]
    assert uids("", None, "2020-12-31") == ["1.2.4"]
    assert uids("P2") == []
    first = archive.search(orthanc.server(), "P1")[0]
    assert (first.name, first.date, sorted(first.modalities)[-2:]) == ("Müller, Ève", "2020-01-15", ["OP", "OPT"])
    with pytest.raises(UserError, match="code or a date"):
        uids("*")


def test_an_exam_goes_from_orthanc_through_segmentation_to_a_report_in_its_study(command, orthanc, tmp_path):
    server = "--server", orthanc.server().address
    before = {one["SOPInstanceUID"] for one in reports_in(orthanc, "1.2.4")}
    code, (fetched,), _ = command(
        "archive", "fetch", *server, "--patient", "P1", "--date", "2020-01-15", "-o", tmp_path / "in"
    )
    assert (code, fetched["new_files"]) == (0, 2)
    code, (segmented,), _ = command("segment", tmp_path / "in", "-o", tmp_path / "exams")
    assert code == 0
    assert api.load(segmented["output"]).localizer is not None
    shutil.rmtree(tmp_path / "in")  # So the archive must be asked whose it is.

    code, (unsigned,), _ = command("archive", "send", segmented["output"], *server)
    assert (code, "--signed-by" in unsigned["error"]) == (1, True)
    code, (sent,), _ = command("archive", "send", segmented["output"], *server, "--signed-by", "Dr Who")
    assert (code, sent["study"]) == (0, "1.2.4")
    (report,) = [one for one in reports_in(orthanc, "1.2.4") if one["SOPInstanceUID"] not in before]
    assert (report["PatientName"], report["AccessionNumber"], report["VerificationFlag"]) == (
        "Müller^Ève",
        "A4",
        "VERIFIED",
    )
    assert len(orthanc.rest("patients")) == 2


def test_a_report_file_is_sent_only_once_it_is_signed(command, orthanc, tmp_path):
    archive.fetch(orthanc.server(), archive.search(orthanc.server(), "P10"), tmp_path)
    exam = api.load(exams_in(tmp_path)[0])
    with pytest.raises(UserError, match="not signed"):
        archive.send_file(orthanc.server(), exports.write_report(b"%PDF-1.4\n", exam, tmp_path / "a.dcm"))
    exports.write_report(b"%PDF-1.4\n", exam, tmp_path / "b.dcm", is_signed=True)
    assert command("archive", "send", tmp_path / "b.dcm", "--server", orthanc.server().address)[0] == 0
    assert len(reports_in(orthanc, "1.2.6")) == 1


def test_the_report_command_writes_a_signed_dicom_file(command, cases, tmp_path):
    assert command("report", cases / "files/circle.vol", "--signed-by", "Dr Who", "-o", tmp_path / "a.dcm")[0] == 0
    report = pydicom.dcmread(tmp_path / "a.dcm")
    assert report.VerificationFlag == "VERIFIED"
    assert "Dr Who" in pypdf.PdfReader(io.BytesIO(report.EncapsulatedDocument)).pages[0].extract_text()


def test_a_report_of_another_format_needs_a_patient_that_the_archive_knows(orthanc, cases):
    exam = api.load(cases / "files/circle.vol")
    exam.details = replace(exam.details, patient="P2")
    with pytest.raises(UserError, match="no patients with the code P2"):
        archive.send_report(orthanc.server(), exam, b"%PDF")
    exam.details = replace(exam.details, patient="P1")
    (report,) = reports_in(orthanc, archive.send_report(orthanc.server(), exam, b"%PDF"))
    assert (report["PatientName"], report["AccessionNumber"], report["StudyDate"]) == ("Müller^Ève", "", "20200115")
    exam.details = replace(exam.details, simulated=True)
    with pytest.raises(UserError, match="simulated"):
        archive.send_report(orthanc.server(), exam, b"%PDF")


def test_a_cancelled_fetch_leaves_no_half_exam_and_a_repeat_gets_only_the_rest(orthanc, tmp_path):
    def cancel(fraction, message):
        if fraction > 0:
            raise Cancelled

    studies = archive.search(orthanc.server(), "P1", "2021-03-01")
    with pytest.raises(Cancelled):
        archive.fetch(orthanc.server(), studies, tmp_path, cancel)
    assert exams_in(tmp_path) == []
    arrived = len(list(tmp_path.rglob("*.dcm")))  # The next file may already have been on its way.
    assert arrived in (1, 2)
    assert [archive.fetch(orthanc.server(), studies, tmp_path)[0].new_files for _ in range(2)] == [3 - arrived, 0]
    np.testing.assert_array_equal(api.load(*exams_in(tmp_path)).scans[0].pixels, PIXELS)
    assert [path.name[:6] for path in tmp_path.iterdir()] == ["study-"]


def test_orthanc_with_tls_and_without_c_get(tmp_path):
    theirs, ours, stranger = (certificate(tmp_path, name) for name in ("pacs", "us", "stranger"))
    orthanc = Orthanc(tmp_path, allow_get=False, tls=(*theirs, ours[0]))
    try:
        frames(tmp_path / "files")
        orthanc.upload(*(tmp_path / "files").iterdir())
        server = orthanc.server(ca_file=theirs[0], certificate=ours[0], key=ours[1], timeout_s=5)
        assert archive.fetch(server, archive.search(server, "P-9"), tmp_path / "in")[0].new_files == 3
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((LOOPBACK, server.listen_port))
        with pytest.raises(UserError, match="certificate verify failed"):
            archive.search(replace(server, ca_file=stranger[0]), "P-9")
        with pytest.raises(UserError, match="whether it wants TLS"):
            archive.search(orthanc.server(timeout_s=2), "P-9")
    finally:
        orthanc.stop()


def test_an_archive_that_is_down_or_refuses_gives_one_line(command, orthanc):
    def error(*flags):
        code, records, err = command("archive", "search", "--patient", "P1", *flags)
        assert (code, records, len(err.splitlines())) == (1, [], 1)
        return err

    assert "cannot be reached" in error("--server", f"PACS@{LOOPBACK}:{free_port()}")
    assert "refused us" in error("--server", f"OTHER@{LOOPBACK}:{orthanc.port}")
    assert "PACS" in error("--server", orthanc.server().address, "--our-name", "STRANGER")
    with socket.create_server((LOOPBACK, 0)) as silent:
        assert "did not answer" in error("--server", f"PACS@{LOOPBACK}:{silent.getsockname()[1]}", "--timeout-s", 0.3)


@pytest.mark.parametrize("address", ["", "pacs", "PACS@host", "PACS@host:0", "A_NAME_THAT_IS_TOO_LONG@host:104"])
def test_no_archive_is_assumed(address):
    with pytest.raises(UserError):
        Server(address)


def test_an_archive_that_dies_half_way(tmp_path):
    datasets, asked = frames(tmp_path / "files"), []

    def get(event):
        wanted = [one for one in datasets if event.identifier.get("SOPInstanceUID") in (None, one.SOPInstanceUID)]
        asked.append(len(wanted))
        yield len(wanted)
        for number, dataset in enumerate(wanted):
            if number == 2:
                event.assoc.abort()
            yield 0xFF00, dataset

    with scripted(datasets, get) as server:
        studies = archive.search(server, "P-9")
        with pytest.raises(UserError, match="stopped answering"):
            archive.fetch(server, studies, tmp_path / "in")
        assert exams_in(tmp_path / "in") == []
        assert archive.fetch(server, studies, tmp_path / "in")[0].new_files == 1
    assert asked == [3, 1]
    assert len(exams_in(tmp_path / "in")) == 1


@pytest.mark.filterwarnings("ignore:Invalid value for VR")
def test_nothing_that_an_archive_says_becomes_a_path_and_nothing_unasked_is_kept(tmp_path):
    datasets = frames(tmp_path / "files", SeriesInstanceUID="..", PatientID="../P")
    other = frames(tmp_path / "files", "1.2.6")[0]

    def get(event):
        yield 4
        yield from ((0xFF00, dataset) for dataset in (other, *datasets))

    with scripted(datasets, get) as server:
        (fetched,) = archive.fetch(server, archive.search(server, "../P"), tmp_path / "in/here")
    files = list((tmp_path / "in").rglob("*.dcm"))
    assert [path.parent.parent for path in files] == [fetched.folder] * 3
    assert fetched.folder.parent == tmp_path / "in/here"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has a second loopback address.")
def test_a_fetch_listens_only_to_its_archive(tmp_path):
    datasets, port, heard = frames(tmp_path / "files"), free_port(), []

    def move(event):
        with socket.create_connection((LOOPBACK, port), 2, source_address=("127.0.0.2", 0)) as stranger:
            heard.append(stranger.recv(1))
        yield LOOPBACK, port
        yield 3
        yield from ((0xFF00, dataset) for dataset in datasets)

    with scripted(datasets, on_move=move, listen_port=port) as server:
        assert archive.fetch(server, archive.search(server, "P-9"), tmp_path / "in")[0].new_files == 3
    assert heard == [b""]  # It was hung up on at once.
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((LOOPBACK, port))


def test_an_archive_that_will_not_store(tmp_path):
    datasets = frames(tmp_path / "files")
    with scripted(datasets, on_store=lambda event: 0xA700) as server, pytest.raises(UserError, match="A700"):
        archive.send_report(server, api.load(tmp_path / "files"), b"%PDF")


def test_the_window_fetches_a_visit_and_sends_its_signed_report(app, orthanc, tmp_path):
    app.window.commands["Fetch from an archive…"][1].trigger()
    dialog = app.window.findChild(FetchDialog)
    app.click(dialog.search_button)
    assert "AE-TITLE@HOST:PORT" in dialog.status.text()
    QTest.keyClicks(dialog.entries["address"], orthanc.server().address)
    QTest.keyClicks(dialog.folder, str(tmp_path))
    QTest.keyClicks(dialog.until, "2020-12-31")
    QTest.keyClicks(dialog.patient, "P1\r")
    app.wait(dialog.fetch_button.isEnabled)
    app.click(dialog.fetch_button)
    app.wait(lambda: not dialog.isVisible())
    app.settle()
    app.open(*exams_in(tmp_path))
    app.run("segment")

    panel, before = app.window.plugin_panels["report"], len(reports_in(orthanc, "1.2.4"))
    app.window.pages.turn_to(panel.plugin.beside)
    QTest.keyClicks(panel.printout.signed_by, "Dr Who")
    app.click(panel.send_button)
    app.wait(lambda: app.window.findChild(SendDialog))
    sending = app.window.findChild(SendDialog)
    assert len(reports_in(orthanc, "1.2.4")) == before
    app.click(sending.send_button)
    app.wait(lambda: not sending.busy)
    assert sending.status.text() == "The archive has filed it."
    assert len(reports_in(orthanc, "1.2.4")) == before + 1
