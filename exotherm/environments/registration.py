"""Puts the environments in Gymnasium's registry, without importing Gymnasium for those who never use it.

`import exotherm` has to register them, whether it comes before or after `import gymnasium`, and Gymnasium has no entry
points for that. Importing it here would load NumPy into every command and process, the interlock included. So if it is
not loaded yet, an import hook waits for it.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

UNITS = ("Plant", "Reactor", "Preheater", "Column", "Train")


def _register(gymnasium: ModuleType) -> None:
    for unit in UNITS:
        if (name := f"Exotherm/{unit}-v0") not in gymnasium.registry:
            gymnasium.register(
                name,
                entry_point="exotherm.environments.single:PlantEnv",
                vector_entry_point="exotherm.environments.vector:PlantVectorEnv",
                kwargs={"unit": unit.lower()},
            )


class _OnImport:
    """An import finder that leaves the finding to the others, and registers once Gymnasium has loaded."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "gymnasium":
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if not isinstance(finder, _OnImport))
        spec = next(filter(None, others), None)
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    _register(module)

            loader.exec_module = execute_and_register
        return spec


def register_environments() -> None:
    if "gymnasium" in sys.modules:
        _register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _OnImport())
