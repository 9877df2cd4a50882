"""What users touch: commands, offline runs, campaigns and Gymnasium environments.

Importing it registers the environments. The names below are loaded when first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from exotherm.environments.registration import register_environments

if TYPE_CHECKING:
    from exotherm.environments.gated import Gated
    from supervisor.policy import Decision, Policy
    from twin.client import PlantClient
    from twin.config.settings import bundled_plant, load_settings
    from twin.description.plant import Plant
    from twin.errors import Refused, UserError
    from twin.measurements import Measurements
    from twin.tags.declarations import User

__all__ = [
    "Decision",
    "Gated",
    "Measurements",
    "Plant",
    "PlantClient",
    "Policy",
    "Refused",
    "User",
    "UserError",
    "bundled_plant",
    "load_settings",
]
_HOMES = {
    "exotherm.environments.gated": ("Gated",),
    "supervisor.policy": ("Decision", "Policy"),
    "twin.client": ("PlantClient",),
    "twin.description.plant": ("Plant",),
    "twin.config.settings": ("bundled_plant", "load_settings"),
    "twin.errors": ("Refused", "UserError"),
    "twin.measurements": ("Measurements",),
    "twin.tags.declarations": ("User",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'exotherm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


register_environments()
