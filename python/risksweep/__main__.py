"""The `risksweep` command."""

import os
import signal
import sys

from . import _native


def main() -> None:
    # The command handles Ctrl-C itself, and Python would add a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # An ordinary exit would wait for any GPU that the sweep no longer needs.
    os._exit(_native.main(sys.argv))


if __name__ == "__main__":
    main()
