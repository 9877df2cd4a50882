"""A trained policy as a small JSON file, which runs on NumPy alone."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twin.compiled import Array
from twin.config.documents import BUNDLED
from twin.errors import UserError

FORMAT_VERSION = 1
BUNDLED_WORKERS = BUNDLED / "workers"
MAX_BYTES = 20_000_000


def weights_path(folder: Path, unit: str) -> Path:
    return folder / f"{unit}.json"


@dataclass(frozen=True)
class Network:
    """Dense layers with tanh between them. `made_by` says how it was trained."""

    observation: list[str]
    actions: list[str]
    layers: list[tuple[Array, Array]]
    made_by: dict[str, Any]

    def __call__(self, observation: NDArray[np.float32]) -> Array:
        values = observation.astype(np.float64)
        for weights, bias in self.layers[:-1]:
            values = np.tanh(values @ weights.T + bias)
        weights, bias = self.layers[-1]
        return np.clip(values @ weights.T + bias, -1.0, 1.0)

    def save(self, path: Path) -> None:
        head = {"version": FORMAT_VERSION, "made_by": self.made_by, "observation": self.observation}
        layers = [
            {"weights": weights.round(6).tolist(), "bias": bias.round(6).tolist()} for weights, bias in self.layers
        ]
        lines = (
            f"{json.dumps(key)}: {json.dumps(value)}"
            for key, value in (head | {"actions": self.actions, "layers": layers}).items()
        )
        draft = path.with_suffix(".tmp")
        draft.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
        draft.replace(path)

    @classmethod
    def load(cls, path: Path, observation: list[str], actions: list[str]) -> "Network":
        """The file's network, if it was trained on these observations and actions."""
        again = f"Make it with: exotherm train {path.stem} --out {path.parent}"
        try:
            if path.stat().st_size > MAX_BYTES:
                raise UserError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB.")
            content = json.loads(path.read_bytes())
            if content["version"] > FORMAT_VERSION:
                raise UserError(f"{path} has format {content['version']}, which needs a newer Exotherm.")
            if (content["observation"], content["actions"]) != (observation, actions):
                raise UserError(f"{path} was trained on other observations or actions. {again}")
            layers = [
                (np.array(layer["weights"], float), np.array(layer["bias"], float)) for layer in content["layers"]
            ]
            network = cls(observation, actions, layers, dict(content["made_by"]))
            finite = all(np.isfinite(part).all() for layer in layers for part in layer)
            if not finite or network(np.zeros(len(observation), np.float32)).shape != (len(actions),):
                raise ValueError
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}. {again}") from None
        except (ValueError, KeyError, TypeError, IndexError, RecursionError):
            raise UserError(f"{path} is damaged. {again}") from None
        return network
