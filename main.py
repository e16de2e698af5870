"""Run OCT Studio from a checkout: `python main.py [ARGUMENTS]`."""

import sys
from pathlib import Path

sys.path[1:1] = [str(Path(__file__).resolve().parent / root) for root in ("plugins", "resources")]

if __name__ == "__main__":
    from oct_studio.cli import main

    sys.exit(main())
