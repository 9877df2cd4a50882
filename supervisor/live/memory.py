"""What a supervisor has learned of a plant, kept for the one that takes its place after a restart.

It lies in the user's cache. Without it the next supervisor joins the plant knowing nothing, which costs only time.
"""

import hashlib
import io
import pickle
import time
from pathlib import Path
from typing import Any

from supervisor.perception.detector import Detector
from supervisor.perception.estimation.hypotheses import Bank
from supervisor.perception.estimation.model import model_for
from supervisor.perception.followed import followed
from supervisor.perception.learnable import learnable
from supervisor.perception.perception import Perception
from twin.config import cache
from twin.description.plant import Plant

_KIND = "supervisors"
_SAVE_EVERY_S = 5.0  # by the wall's clock
# An older estimate is discarded, since the plant may have changed meanwhile. A slower plant's lasts longer.
_GOOD_FOR_S = 600


class Memory:
    """It holds one run: that with the `origin` of the twin's frames. Only the same code on the same plant reads it."""

    def __init__(self, state_dir: Path, plant: Plant, detector: Detector | None) -> None:
        identity = state_dir.resolve(), plant.digest, detector is None, cache.code_digest(Path(__file__).parents[1])
        self._key = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        # These are the same in every process, and far larger than what is learned.
        self._shared = [plant, learnable(plant), followed(plant), model_for(plant), *[detector] * bool(detector)]
        self._good_for_s, self._saved_at = _GOOD_FOR_S * followed(plant).pace, -_SAVE_EVERY_S

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._saved_at + _SAVE_EVERY_S

    def keep(self, origin: int, perception: Perception) -> None:
        places = {id(each): place for place, each in enumerate(self._shared)}

        class Pickler(pickle.Pickler):
            def persistent_id(self, each: object) -> int | None:
                return places.get(id(each))

            def reducer_override(self, each: object) -> Any:
                return (Bank.unpacked, each.packed()) if isinstance(each, Bank) else NotImplemented

        if origin and perception.estimator.following:
            Pickler(content := io.BytesIO()).dump((origin, perception))
            cache.write(_KIND, self._key, content.getvalue())
        self._saved_at = time.monotonic()

    def recall(self, origin: int, now_s: float) -> Perception | None:
        shared = self._shared

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, place: int) -> object:
                return shared[place]

        if not (content := cache.read(_KIND, self._key)):
            return None
        cache.write(_KIND, self._key, b"")  # used once, in case it is what made the supervisor crash
        perception: Perception
        kept_for, perception = Unpickler(io.BytesIO(content)).load()
        return (
            perception if kept_for == origin and 0 < now_s - perception.measurements.time_s < self._good_for_s else None
        )
