"""A clinic's DICOM archive (PACS): search it, fetch exams from it, and send signed reports back.

It needs the `pacs` extra. Nothing is contacted but the `Server` that a call is given.
"""

from oct_studio.archive.fetching import Fetched, fetch
from oct_studio.archive.searching import ArchivedStudy, search
from oct_studio.archive.sending import send_file, send_report
from oct_studio.archive.server import Server

__all__ = ["ArchivedStudy", "Fetched", "Server", "fetch", "search", "send_file", "send_report"]
