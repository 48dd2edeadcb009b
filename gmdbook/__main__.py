"""``python -m gmdbook`` is the ``gmdbook`` command."""

import sys

from gmdbook.cli import main

if __name__ == "__main__":
    sys.exit(main())
