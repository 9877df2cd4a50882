"""How `up` starts each of its processes: `python -m exotherm.launcher ROLE`. They need none of the commands."""

import sys

from exotherm.launcher.roles import ROLES
from exotherm.launcher.serving import serve_managed

if __name__ == "__main__":
    serve_managed(ROLES[sys.argv[1]])
