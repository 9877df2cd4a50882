"""How `up` starts each of its processes: `python -m exotherm.launcher ROLE`. They need none of the commands."""

import atexit
import gc
import sys

from exotherm.launcher.roles import ROLES
from exotherm.launcher.serving import serve_managed

if __name__ == "__main__":
    # Each role closes what it has opened, so Python's last search for garbage would only delay the stop.
    atexit.register(gc.freeze)
    serve_managed(ROLES[sys.argv[1]])
