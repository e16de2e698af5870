"""Have an archive send files: over our own connection (C-GET) or, failing that, by calling us back (C-MOVE)."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pydicom import uid
from pydicom.dataset import Dataset

from oct_studio.archive.searching import PENDING, ArchivedFile
from oct_studio.archive.server import Server, connected
from oct_studio.core.errors import UserError, plain
from oct_studio.formats.scans.dicom import height_map

if TYPE_CHECKING:
    from pynetdicom.association import Association
    from pynetdicom.events import Event

GET, MOVE = "1.2.840.10008.5.1.4.1.2.2.3", "1.2.840.10008.5.1.4.1.2.2.2"
_UNKNOWN_DESTINATION = 0xA801
#: What to expect of an archive that does not list its files' classes.
_USUAL_CLASSES = (
    uid.OphthalmicTomographyImageStorage,
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    uid.OphthalmicThicknessMapStorage,
    uid.OphthalmicVisualFieldStaticPerimetryMeasurementsStorage,
    height_map.SOP_CLASS,
)
#: An archive that has to convert a file takes the first that it can, so none that loses detail comes first.
_SYNTAXES = (
    *(uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.JPEG2000Lossless, uid.JPEGLosslessSV1),
    *(uid.JPEGLSLossless, uid.RLELossless, uid.JPEG2000, uid.JPEGBaseline8Bit),
)
_MAX_CLASSES = 15
#: Called with each file that arrives. It returns a DICOM status.
Store = Callable[["Event"], int]


def classes_of(files: list[ArchivedFile]) -> list[str]:
    listed = [file.sop_class for file in files if uid.RE_VALID_UID.fullmatch(file.sop_class)]
    return list(dict.fromkeys([*listed, *(_USUAL_CLASSES if len(listed) < len(files) else ())]))[:_MAX_CLASSES]


def get(server: Server, questions: list[Dataset], classes: list[str], store: Store, tick: Callable[[], None]) -> None:
    """`tick` is called whenever the archive reports, and may raise to stop."""
    from pynetdicom import build_context, build_role, evt

    contexts = [build_context(GET), *(build_context(kind, syntax) for kind in classes for syntax in _SYNTAXES)]
    roles = [build_role(kind, scp_role=True) for kind in classes]
    with connected(server, contexts, roles, [(evt.EVT_C_STORE, store)]) as association:
        if not any(context.abstract_syntax == GET for context in association.accepted_contexts):
            raise UserError(f"{server.name} does not offer C-GET.")
        for question in questions:
            _follow(server, association.send_c_get(question, GET), tick)


def move(server: Server, questions: list[Dataset], classes: list[str], store: Store, tick: Callable[[], None]) -> None:
    """As `get`, while we listen for the archive's call."""
    from pynetdicom import build_context

    with connected(server, [build_context(MOVE)]) as association, _listening(server, association, classes, store):
        for question in questions:
            _follow(server, association.send_c_move(question, server.our_name, MOVE), tick)


def _follow(server: Server, responses: Iterator[tuple[Dataset, Any]], tick: Callable[[], None]) -> None:
    for status, _ in responses:
        tick()
        if "Status" not in status:
            raise server.broke_off()
        if status.Status == _UNKNOWN_DESTINATION:
            where = f"{server.our_name}, at this computer's port {server.listen_port}"
            raise UserError(f"{server.name} does not know where to send exams. Have it told of {where}.")
        if status.Status not in (0, *PENDING) and status.Status >> 12 != 0xB:  # After a warning, the files are counted.
            raise UserError(f"{server.name} would not send the exam (status {status.Status:04X}).")


@contextmanager
def _listening(server: Server, association: "Association", classes: list[str], store: Store) -> Iterator[None]:
    """Listen on the address by which the archive knows us, and only to the address that we reached it at."""
    from pynetdicom import evt
    from pynetdicom.transport import AssociationServer, ThreadedAssociationServer

    connection: Any = association.dul.socket and association.dul.socket.socket
    if connection is None:
        raise server.broke_off()
    ours, theirs = connection.getsockname()[0], connection.getpeername()[0]

    class OnlyTheArchive(ThreadedAssociationServer):
        def get_request(self) -> tuple[socket.socket, Any]:
            caller, address = super(AssociationServer, self).get_request()
            if address[0] != theirs:
                caller.close()
                raise ConnectionRefusedError
            caller.settimeout(server.timeout_s)
            return self.ssl_context.wrap_socket(caller, server_side=True) if self.ssl_context else caller, address

    application = server.application()
    application.require_calling_aet, application.require_called_aet = [server.name], True
    for kind in classes:
        application.add_supported_context(kind, list(_SYNTAXES))
    options = {"ssl_context": server.tls_context(listening=True), "evt_handlers": [(evt.EVT_C_STORE, store)]}
    try:
        listener = application.make_server((ours, server.listen_port), server_class=OnlyTheArchive, **options)  # type: ignore[arg-type]
    except OSError as error:
        raise UserError(f"Cannot listen on port {server.listen_port}: {plain(error)}.") from error
    application._servers.append(listener)  # As `start_server` does, which takes no class. `shutdown` removes it.
    thread = threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        application.shutdown()
        thread.join()
