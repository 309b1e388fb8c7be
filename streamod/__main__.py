"""`python -m streamod` is the `streamod` command."""

import sys

from streamod.cli import main

if __name__ == "__main__":
    sys.exit(main())
