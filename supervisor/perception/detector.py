"""Statistical detection on the physics residuals, against limits fitted to fault-free runs of one plant."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from platformdirs import user_data_path

from supervisor.perception.pca import PCA
from supervisor.perception.rehearsal import healthy_run
from supervisor.perception.residuals import Balances, residual_words
from twin.compiled import Array
from twin.config.cache import cached, code_digest
from twin.config.documents import BUNDLED
from twin.description.plant import Plant
from twin.errors import UserError
from twin.measurements import Measurements, measured_columns
from twin.simulation.migration import released_digest

FORMAT_VERSION = 1
BUNDLED_FITS = BUNDLED / "fitted"

# Healthy variation has three causes that the balances can tell apart: feed, kinetics and heat transfer.
_COMPONENTS = 3
_LIMIT_QUANTILE = 0.9999
_LIMIT_HEADROOM = 1.25
_RUN_S, _QUICK_RUNS = 960, 12
# A residual counts in the plant's own usual size once that is above this many of the fit's standard deviations.
_USUAL = 1.5
_MEMORY_S = 180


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
    names: tuple[str, ...]
    pca: PCA
    t2_limit: float
    spe_limit: float
    residual_limits: Array

    @classmethod
    def fit(cls, plant: Plant, healthy_residuals: Array) -> "Detector":
        # A plant with perfect instruments has residuals that never move; a trace of noise gives them a scale.
        samples = healthy_residuals + np.random.default_rng(0).normal(0, 1e-3, healthy_residuals.shape)
        pca = PCA.fit(samples, min(_COMPONENTS, samples.shape[1] // 2))
        t2, spe = (
            float(np.quantile(values, _LIMIT_QUANTILE)) * _LIMIT_HEADROOM**2 for values in pca.statistics(samples)
        )
        limits = np.quantile(np.abs(pca.standardise(samples)), _LIMIT_QUANTILE, axis=0) * _LIMIT_HEADROOM
        return cls(plant.digest, tuple(residual_words(plant)), pca, t2 or 1.0, spe, limits)

    @classmethod
    def rehearse(cls, plant: Plant, runs: int, on_progress: Callable[[int, int], None] = lambda *_: None) -> "Detector":
        """Fit it to simulated runs. An operator moves the setpoints about, so it learns that this is no fault."""
        columns, rows = measured_columns(plant.table), []
        places = [plant.table.place(tag) for tag in columns]
        for seed in range(runs):
            balances, run = None, []
            for states in healthy_run(plant, seed, _RUN_S):
                balances = balances or Balances(plant, Measurements(columns, states.take(places, axis=1)))
                run.append(balances.update(states.take(places, axis=1)))
            # The way to a trip is not normal.
            rows += run if len(run) == _RUN_S else run[: len(run) // 2]
            on_progress(seed + 1, runs)
        return cls.fit(plant, np.array(rows) if len(rows) > 1 else np.zeros((2, len(residual_words(plant)))))

    def __call__(self, residuals: Array) -> Detection:
        """Contributions are those to whichever statistic is nearer its limit, as shares of 1."""
        t2, spe = self.pca.contributions(residuals)
        t2_ratio, spe_ratio = float(t2.sum()) / self.t2_limit, float(spe.sum()) / self.spe_limit
        shares, standard = t2 if t2_ratio > spe_ratio else spe, self.pca.standardise(residuals)
        names = self.names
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
            "residuals": self.names,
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
        """The fit for exactly this plant, from the user's folder or the bundled ones, or else a quick one made now."""
        digests = [digest for digest in (plant.digest, released_digest(plant, first_unit_only=True)) if digest]
        paths = ((base / _file_name(digest), digest) for base in (user_fits(), BUNDLED_FITS) for digest in digests)
        path, digest = next(((path, digest) for path, digest in paths if path.is_file()), (None, None))
        if path is None:
            identity = code_digest(Path(__file__).parent), plant.digest, plant.derived
            key = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
            return cached("detectors", key, lambda: cls.rehearse(plant, _QUICK_RUNS))
        fix, names = (
            "Delete it, or run `exotherm calibrate` with the same plant and settings.",
            tuple(residual_words(plant)),
        )
        try:
            content = json.loads(path.read_bytes())
            if (content["version"], content["plant"], set(content["residuals"])) != (
                FORMAT_VERSION,
                digest,
                set(names),
            ):
                raise NotCalibrated(f"{path} was fitted to another plant, or by another release. {fix}")
            order = [content["residuals"].index(name) for name in names]
            fit = {name: np.array(values, dtype=float) for name, values in content["pca"].items()}
            pca = PCA(fit["mean"][order], fit["scale"][order], fit["loadings"][order], fit["variances"])
            limits = np.array(content["residual_limits"], dtype=float)[order]
            return cls(plant.digest, names, pca, float(content["t2_limit"]), float(content["spe_limit"]), limits)
        except (ValueError, KeyError, TypeError, IndexError):
            raise NotCalibrated(f"{path} is damaged. {fix}") from None


class Monitor:
    """A detector on a plant that may differ from its description, so that a residual is large from the start."""

    def __init__(self, detector: Detector, pace: float) -> None:
        self._detector, self._memory_s = detector, _MEMORY_S * pace
        self._usual = np.zeros(len(detector.names))

    def __call__(self, residuals: Array, seconds: float, meeting: bool, healthy: bool) -> Detection:
        pca = self._detector.pca
        standard = pca.standardise(residuals)
        if meeting:
            self._usual = np.maximum(self._usual, standard**2 / 2)
        detection = self._detector(pca.mean + pca.scale * standard / np.maximum(np.sqrt(self._usual) / _USUAL, 1))
        if healthy:
            self._usual += min(seconds / self._memory_s, 1) * (standard**2 - self._usual)
        return detection


def user_fits() -> Path:
    """Files are named after their plant, so one folder serves every plant and state folder of a user."""
    return user_data_path("exotherm", appauthor=False) / "fitted"


def _file_name(digest: str) -> str:
    return f"detector-{digest}.json"
