"""Stops an install where a dependency has no wheel, before pip buries the reason under a compiler's errors."""

import platform
import sys
import sysconfig

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def obstacle() -> str | None:
    target = sysconfig.get_platform()
    if target == "win-arm64":
        return "pyarrow has no wheel for Windows on Arm. Install the x64 build of Python, which Windows emulates."
    if target.startswith("macosx") and platform.machine() == "x86_64" and sys.version_info >= (3, 14):
        return "numba has no wheel for Python 3.14 or later on an Intel Mac. Use Python 3.11 to 3.13."
    if sys.maxsize < 2**32:
        return "numba has no wheel for a 32-bit Python. Use a 64-bit one."
    if "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or ""):
        return "numba has no wheel for a Linux with musl, such as Alpine. Use one with glibc, such as Debian."
    return None


class PlatformCheck(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        if reason := obstacle():
            raise SystemExit(
                f"Exotherm cannot be installed with this Python: {reason}\n"
                "If you have that package from elsewhere, set HATCH_BUILD_NO_HOOKS=1 to go on."
            )
