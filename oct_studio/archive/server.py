"""Where an archive is, and one connection to it."""

import logging
import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oct_studio.core.errors import UserError, plain

if TYPE_CHECKING:
    from pynetdicom import AE
    from pynetdicom.association import Association
    from pynetdicom.presentation import PresentationContext

_AE_TITLE = re.compile(r"[!-\[\]-~][ -\[\]-~]{0,15}")
_ADDRESS = re.compile(r"(?P<name>.+)@(?:\[(?P<ipv6>[\w:.%]+)\]|(?P<host>[\w.-]+)):(?P<port>\d{1,5})")
_CONNECT_S = 10


@dataclass(frozen=True)
class Server:
    """An archive, and how we introduce ourselves to it.

    Attributes:
        address: Its AE title, host and port, as in `PACS@pacs.example.org:104`.
        our_name: Our own AE title, which the archive may need to be told of.
        tls: Whether to encrypt, and to check its certificate and host name. Any of the three files turns this on.
        ca_file: The PEM certificates to trust, if not the system's.
        certificate: Our own PEM certificate, if the archive asks for one.
        key: That certificate's private key, unless it is in the same file.
        listen_port: Where an archive without C-GET is to send what we fetch. It is open only during such a fetch.
        timeout_s: How long it may stay silent.
    """

    address: str
    our_name: str = "OCTSTUDIO"
    tls: bool = False
    ca_file: str | Path | None = None
    certificate: str | Path | None = None
    key: str | Path | None = None
    listen_port: int = 11112
    timeout_s: float = 60

    def __post_init__(self) -> None:
        if not _ADDRESS.fullmatch(self.address):
            raise UserError("Name the archive as AE-TITLE@HOST:PORT, such as PACS@pacs.example.org:104.")
        if not all(_AE_TITLE.fullmatch(title) for title in (self.name, self.our_name)):
            raise UserError("An AE title has 1 to 16 ASCII characters, and no backslash.")
        if not all(0 < port < 2**16 for port in (self.port, self.listen_port)):
            raise UserError("A port is a number from 1 to 65535.")
        if self.key and not self.certificate:
            raise UserError("A private key needs its certificate.")
        if not self.timeout_s > 0:
            raise UserError("The timeout must be above zero.")

    def _part(self, *names: str) -> str:
        parts = _ADDRESS.fullmatch(self.address)
        return next(parts[name] for name in names if parts and parts[name])

    @property
    def name(self) -> str:
        return self._part("name")

    @property
    def host(self) -> str:
        return self._part("host", "ipv6")

    @property
    def port(self) -> int:
        return int(self._part("port"))

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls or self.ca_file or self.certificate)

    def tls_context(self, listening: bool = False) -> ssl.SSLContext | None:
        """For calling it or for being called by it. Either way, its certificate is checked."""
        if not self.uses_tls:
            return None
        if listening and not self.certificate:
            raise UserError(
                f"{self.name} can only send exams by calling us back, which with TLS needs our certificate."
            )
        purpose = ssl.Purpose.CLIENT_AUTH if listening else ssl.Purpose.SERVER_AUTH
        try:
            context = ssl.create_default_context(purpose, cafile=self.ca_file or None)
            context.verify_mode = ssl.CERT_REQUIRED
            if listening and not self.ca_file:
                context.load_default_certs(purpose)
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key or None, password="")
        except OSError as error:
            raise UserError(f"The certificate files cannot be used: {plain(error)}.") from error
        return context

    def application(self) -> "AE":
        try:
            from pynetdicom import AE
        except ImportError as error:
            raise UserError('The archive needs OCT Studio\'s pacs extra: pip install ".[pacs]".') from error
        application = AE(self.our_name)
        application.connection_timeout = min(_CONNECT_S, self.timeout_s)
        application.acse_timeout = application.dimse_timeout = application.network_timeout = self.timeout_s
        application.maximum_pdu_size = 2**20
        return application

    def broke_off(self) -> UserError:
        return UserError(f"{self.name} stopped answering, or closed the connection.")


class _LastError(logging.Handler):
    """pynetdicom logs why a connection failed, and does not raise it. Its other records may name patients."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.text = ""

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()).startswith("TCP Initialisation Error"):
            self.text = re.sub(r"^[^:]*: (\[.*?\] )?| \(_ssl.*", "", message)


@contextmanager
def connected(
    server: Server, contexts: Sequence["PresentationContext"], roles: Sequence[Any] = (), handlers: Sequence[Any] = ()
) -> Iterator["Association"]:
    """An association, which is released at the end, or aborted if anything is raised."""
    application, context = server.application(), server.tls_context()
    logger, last_error = logging.getLogger("pynetdicom"), _LastError()
    logger.propagate = False
    logger.addHandler(last_error)
    try:
        association = application.associate(
            server.host,
            server.port,
            list(contexts),
            server.name,
            max_pdu=application.maximum_pdu_size,
            ext_neg=list(roles),
            tls_args=(context, server.host) if context else None,
            evt_handlers=list(handlers),
        )
    except OSError as error:
        raise UserError(f"{server.address} cannot be reached: {plain(error)}.") from error
    finally:
        logger.removeHandler(last_error)
    if not association.is_established:
        if association.is_rejected:
            raise UserError(f"{server.name} refused us. Check its AE title, and that it knows ours, {server.our_name}.")
        if association.rejected_contexts:
            raise UserError(f"{server.name} does not offer this service to us.")
        if last_error.text:
            raise UserError(f"{server.address} cannot be reached: {last_error.text.rstrip('.')}.")
        raise UserError(f"{server.address} did not answer as an archive. Check its port, and whether it wants TLS.")
    try:
        yield association
    except RuntimeError as error:  # pynetdicom's word for a request on a connection that has just closed.
        if association.is_established:
            association.abort()
            raise
        raise server.broke_off() from error
    except BaseException:
        association.abort()
        raise
    association.release()
