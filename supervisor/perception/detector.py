"""Statistical detection on the physics residuals, against limits fitted to fault-free runs of one plant."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from platformdirs import user_data_path

from supervisor.perception.pca import PCA
from supervisor.perception.residuals import RESIDUALS
from twin.compiled import Array
from twin.config.documents import BUNDLED
from twin.description.plant import Plant
from twin.errors import UserError

FORMAT_VERSION = 1
BUNDLED_FITS = BUNDLED / "fitted"

# Healthy variation has three causes that the balances can tell apart: feed, kinetics and heat transfer.
_COMPONENTS = 3
_LIMIT_QUANTILE = 0.9999
_LIMIT_HEADROOM = 1.25


class NotCalibrated(UserError):
    pass


@dataclass(frozen=True)
class Detection:
    """T² and SPE are given over their limits, so 1 is the alarm level; residuals are in standard deviations."""

    t2: float
    spe: float
    residuals: dict[str, float]
    contributions: dict[str, float]
    beyond_limit: tuple[str, ...]

    @property
    def alarm(self) -> bool:
        return self.t2 > 1 or self.spe > 1 or bool(self.beyond_limit)


@dataclass(frozen=True)
class Detector:
    plant_digest: str
    pca: PCA
    t2_limit: float
    spe_limit: float
    residual_limits: Array

    @classmethod
    def fit(cls, plant: Plant, healthy_residuals: Array) -> "Detector":
        # A plant with perfect instruments has residuals that never move; a trace of noise gives them a scale.
        samples = healthy_residuals + np.random.default_rng(0).normal(0, 1e-3, healthy_residuals.shape)
        pca = PCA.fit(samples, _COMPONENTS)
        t2, spe = (
            float(np.quantile(values, _LIMIT_QUANTILE)) * _LIMIT_HEADROOM**2 for values in pca.statistics(samples)
        )
        limits = np.quantile(np.abs(pca.standardise(samples)), _LIMIT_QUANTILE, axis=0) * _LIMIT_HEADROOM
        return cls(plant.of_kind("reactor").digest, pca, t2, spe, limits)

    def __call__(self, residuals: Array) -> Detection:
        """Contributions are those to whichever statistic is nearer its limit, as shares of 1."""
        t2, spe = self.pca.contributions(residuals)
        t2_ratio, spe_ratio = float(t2.sum()) / self.t2_limit, float(spe.sum()) / self.spe_limit
        shares, standard = t2 if t2_ratio > spe_ratio else spe, self.pca.standardise(residuals)
        names = RESIDUALS.names
        return Detection(
            t2_ratio,
            spe_ratio,
            dict(zip(names, standard.tolist(), strict=True)),
            dict(zip(names, (shares / (shares.sum() or 1)).tolist(), strict=True)),
            tuple(names[index] for index in np.flatnonzero(np.abs(standard) > self.residual_limits)),
        )

    def save(self, folder: Path) -> Path:
        content = {
            "version": FORMAT_VERSION,
            "plant": self.plant_digest,
            "residuals": RESIDUALS.names,
            "pca": {name: array.tolist() for name, array in vars(self.pca).items()},
            "t2_limit": self.t2_limit,
            "spe_limit": self.spe_limit,
            "residual_limits": self.residual_limits.tolist(),
        }
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / _file_name(self.plant_digest)
        draft = path.with_suffix(".tmp")
        draft.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
        return draft.replace(path)

    @classmethod
    def load(cls, plant: Plant) -> "Detector":
        """The fit for exactly this reactor, from the user's folder or else the bundled ones."""
        plant = plant.of_kind("reactor")
        fix = "Run `exotherm calibrate` with the same --config and settings."
        paths = [base / _file_name(plant.digest) for base in (user_fits(), BUNDLED_FITS)]
        path = next((path for path in paths if path.is_file()), None)
        if path is None:
            raise NotCalibrated(f"The fault detector has not been fitted to this plant (hash {plant.digest}). {fix}")
        try:
            content = json.loads(path.read_bytes())
            if (content["version"], content["plant"]) != (FORMAT_VERSION, plant.digest):
                raise NotCalibrated(f"{path} was fitted to another plant, or by another release. {fix}")
            pca = PCA(**{name: np.array(values, dtype=float) for name, values in content["pca"].items()})
            limits = np.array(content["residual_limits"], dtype=float)
            return cls(plant.digest, pca, float(content["t2_limit"]), float(content["spe_limit"]), limits)
        except (ValueError, KeyError, TypeError):
            raise NotCalibrated(f"{path} is damaged. {fix}") from None


def user_fits() -> Path:
    """Files are named after their plant, so one folder serves every plant and state folder of a user."""
    return user_data_path("exotherm", appauthor=False) / "fitted"


def _file_name(digest: str) -> str:
    return f"detector-{digest}.json"
