"""`python -m expctl`."""

import sys

from expctl.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
