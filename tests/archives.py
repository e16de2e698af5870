"""Archives for tests, on loopback: a real Orthanc, and a scripted one that misbehaves."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager

import pytest
from pydicom.dataset import Dataset
from pynetdicom import AE, StoragePresentationContexts, evt

from oct_studio.archive import Server
from oct_studio.archive.retrieving import GET, MOVE
from oct_studio.archive.searching import FIND

LOOPBACK = "127.0.0.1"


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def certificate(folder, name):
    """A self-signed certificate for loopback, and its key."""
    paths = folder / f"{name}.crt", folder / f"{name}.key"
    words = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
    words += ["-addext", f"subjectAltName=IP:{LOOPBACK}", "-out", paths[0], "-keyout", paths[1]]
    subprocess.run(words, check=True, capture_output=True)
    return paths


class Orthanc:
    """Orthanc 1.10 has no setting for the address to bind. Its HTTP side answers only this computer, and its DICOM
    side only the one modality at loopback."""

    def __init__(self, folder, allow_get=True, tls=None):
        program = shutil.which("Orthanc", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if program is None:
            pytest.skip("Orthanc is not installed. `python run.py test` installs it on Debian.")
        self.http, self.port, self.listen_port = free_port(), free_port(), free_port()
        us = {"AET": "OCTSTUDIO", "Host": LOOPBACK, "Port": self.listen_port, "AllowGet": allow_get}
        settings = {
            "StorageDirectory": str(folder),
            "IndexDirectory": str(folder),
            "HttpPort": self.http,
            "DicomPort": self.port,
            "DicomAet": "PACS",
            "RemoteAccessAllowed": False,
            "DicomCheckCalledAet": True,
            "DicomCheckModalityHost": True,
            "DicomAlwaysAllowEcho": False,
            "DicomAlwaysAllowStore": False,
            "DefaultEncoding": "Utf8",
            "UnknownSopClassAccepted": True,
            "DicomModalities": {"us": us | {"UseDicomTls": bool(tls)}},
        }
        if tls:
            names = "DicomTlsCertificate", "DicomTlsPrivateKey", "DicomTlsTrustedCertificates"
            settings |= {"DicomTlsEnabled": True, **dict(zip(names, map(str, tls), strict=True))}
        (folder / "orthanc.json").write_text(json.dumps(settings))
        self.process = subprocess.Popen([program, folder / "orthanc.json"], stderr=subprocess.DEVNULL)
        for _ in range(400):
            try:
                self.rest("system")
                return
            except OSError:
                time.sleep(0.05)
        self.stop()
        raise RuntimeError("Orthanc did not start.")

    def rest(self, path, data=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{LOOPBACK}:{self.http}/{path}", data, timeout=20) as response:
            return json.load(response)

    def upload(self, *paths):
        return [self.rest("instances", path.read_bytes()) for path in paths]

    def server(self, **options):
        return Server(f"PACS@{LOOPBACK}:{self.port}", listen_port=self.listen_port, **options)

    def stop(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def scripted(datasets, on_get=None, on_move=None, on_store=None, listen_port=11112):
    """An archive of these datasets that offers only the services for which it has a handler. Yields its `Server`."""

    def find(event):
        question = event.identifier
        stated = {element.keyword: element.value for element in question if element.value}
        level = stated.pop("QueryRetrieveLevel")
        for dataset in datasets:
            if all(dataset.get(name) == value for name, value in stated.items()):
                answer = Dataset()
                answer.update({element.keyword: dataset.get(element.keyword) for element in question})
                answer.QueryRetrieveLevel = level
                yield 0xFF00, answer

    application, handlers = AE("PACS"), [(evt.EVT_C_FIND, find)]
    application.add_supported_context(FIND)
    for model, event, handler in ((GET, evt.EVT_C_GET, on_get), (MOVE, evt.EVT_C_MOVE, on_move)):
        if handler:
            application.add_supported_context(model)
            handlers.append((event, handler))
    for context in StoragePresentationContexts:
        application.add_supported_context(context.abstract_syntax, scp_role=True, scu_role=True)
    for kind in {dataset.SOPClassUID for dataset in datasets}:
        application.add_supported_context(kind, scp_role=True, scu_role=True)
        application.add_requested_context(kind)
    handlers += [(evt.EVT_C_STORE, on_store)] if on_store else []
    listener = application.start_server((LOOPBACK, 0), block=False, evt_handlers=handlers)
    try:
        yield Server(f"PACS@{LOOPBACK}:{listener.server_address[1]}", listen_port=listen_port, timeout_s=5)
    finally:
        application.shutdown()
