"""Which input each file in an output folder belongs to, so that names hold as a cohort grows and work is done once.

It is a hidden file in that folder, a JSON line per change. Of the inputs it holds only hashes.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from oct_studio.core.errors import UserError, plain
from oct_studio.core.records import from_plain

NAME = ".oct-studio-batch.jsonl"


@dataclass(frozen=True)
class Claim:
    """An input's claim on a file's name.

    Attributes:
        name: The file's.
        place: Where the input is, seen from this folder.
        job: The command and the flags that wrote the file, or that are about to. Empty if none did.
        basis: The state of the input, the models and the program at that time. Empty until the file is written.
        content: The input's bytes, by which it is known again after a move.
        written: The file's size and time when it was written.
    """

    name: str
    place: str
    job: str = ""
    basis: str = ""
    content: str = ""
    written: str = ""


class Ledger:
    """`claims` are keyed by name in lower case, since some disks do not tell cases apart."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / NAME
        self.claims: dict[str, Claim] = {}
        with suppress(OSError):
            for line in self._path.read_bytes().splitlines():
                with suppress(ValueError, UserError):  # A kill may have cut a line short.
                    claim = from_plain(Claim, json.loads(line))
                    if Path(claim.name).name == claim.name:
                        self.claims[claim.name.casefold()] = claim

    def add(self, claims: Iterable[Claim], sync: bool = False) -> None:
        """With `sync`, they are on the disk when this returns."""
        changed = [claim for claim in claims if self.claims.get(claim.name.casefold()) != claim]
        if not changed:
            return
        self.claims |= {claim.name.casefold(): claim for claim in changed}
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                file.write("".join(f"\n{json.dumps(asdict(claim))}" for claim in changed).encode())
                if sync:
                    file.flush()
                    os.fsync(file.fileno())
        except OSError as error:
            raise UserError(f"Cannot write in {self._path.parent}: {plain(error)}.") from error
