"""Keeps a long-lived worker from running an old version of a user's policy."""

import importlib
import sys
import sysconfig
from threading import Lock

from exotherm.offline.policies import users_class
from twin import PACKAGES

_importing = Lock()
_imported_before: set[str] = set()
_campaigns: set[str] = set()
_policy_packages: set[str] = set()


def import_afresh(name: str, campaign: str) -> None:
    """A cluster's worker outlives a campaign, so it must forget the policies that it imported for the last one.

    Other installed libraries stay, because compiled ones cannot be imported twice.
    """
    with _importing:
        if not _campaigns:
            _imported_before.update(sys.modules)
        if campaign not in _campaigns:
            _campaigns.add(campaign)
            for key in [key for key in sys.modules.keys() - _imported_before if _is_users(key)]:
                del sys.modules[key]
            importlib.invalidate_caches()
        _policy_packages.add(users_class(name).__module__.partition(".")[0])


def _is_users(key: str) -> bool:
    """A policy's own package wherever it lies, and any other Python source or folder outside the libraries."""
    package, attributes = key.partition(".")[0], getattr(sys.modules[key], "__dict__", {})
    place = attributes.get("__file__") or next(iter(attributes.get("__path__", ())), None)
    if package in PACKAGES or not place or place.endswith((".so", ".pyd")):
        return False
    in_library = place.startswith(sysconfig.get_path("stdlib")) or "site-packages" in place or "dist-packages" in place
    return package in _policy_packages or not in_library
