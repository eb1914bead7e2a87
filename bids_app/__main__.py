"""`python -m evensite.bids_app` is the `evensite` command of that interpreter."""

import sys

from evensite.bids_app.cli import main

if __name__ == "__main__":
    sys.exit(main())
