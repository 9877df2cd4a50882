"""Finds a plant by its name or file, and builds it once: later loads come from the cache, with no numerics."""

import hashlib
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from twin.config import documents
from twin.config.cache import cached, code_digest
from twin.config.documents import BUNDLED, Document, Location
from twin.description.plant import Overrides, Plant, Source
from twin.errors import UserError, suggest

BUNDLED_PLANTS = BUNDLED / "plants"
DEFAULT_PLANT = "reactor"
_MOST_EXTENDED = 5
_CODE = (
    "description",
    "library",
    "compiler",
    "tags",
    "simulation/steady.py",
    "simulation/linear.py",
    "config/documents.py",
)


def bundled_plants() -> dict[str, Path]:
    paths = sorted(BUNDLED_PLANTS.glob("*.yaml"), key=lambda path: (path.stem != DEFAULT_PLANT, path.stem))
    return {path.stem: path for path in paths}


def plant_path(name_or_file: str, beside: Path = Path()) -> Path:
    """A user's file, or else the bundled plant of that name."""
    with suppress(OSError, RuntimeError, ValueError):  # a name too long for a file, or an unknown user's ~
        if (path := beside / Path(name_or_file).expanduser()).is_file():
            return path
    bundled, name = bundled_plants(), name_or_file.strip().lower().replace("_", "-").replace(" ", "-")
    if name not in bundled:
        raise UserError(f"no plant file or bundled plant named {name_or_file[:200]!r}. {suggest(name, bundled)}")
    return bundled[name]


def plant_source(name_or_file: str | None, overrides: Sequence[Overrides] = ()) -> Source:
    """With no name, parameters under the name of a bundled plant that extends the default one choose that plant."""
    if name_or_file is None:
        groups = (key for document, root in overrides for key in _under(document, root))
        name_or_file = next((key for key in groups if key in bundled_plants() and key != DEFAULT_PLANT), DEFAULT_PLANT)
    path, layers = plant_path(name_or_file), list[Document]()
    name = path.stem
    while len(layers) < _MOST_EXTENDED:
        document = documents.parse(documents.read_text(path), str(path), keep_case=True)
        keys = {key.lower(): value for key, value in document.data.items()}
        if not layers and isinstance(keys.get("plant"), dict) and "units" not in keys:
            # A settings file says only how its plant differs from a bundled one.
            return plant_source(None, [(documents.read(path), ("plant",)), *overrides])
        if not keys:
            raise UserError(f"{path} is empty. For a plant file to start from, run: exotherm init FILE --from reactor")
        layers.insert(0, document)
        if not isinstance(base := keys.get("extends"), str):
            own = (_without_other_plants(*each, layers) for each in overrides)
            return Source(name, tuple(layers), tuple(each for each in own if _under(*each)))
        try:
            path = plant_path(base, path.parent)
        except UserError as error:
            raise UserError(f"{document.where(('extends',))}: {error}") from None
    raise UserError(f"{layers[-1].where(('extends',))}: files can extend each other at most {_MOST_EXTENDED} deep.")


def _without_other_plants(document: Document, root: Location, layers: Sequence[Document]) -> Overrides:
    """Drops the groups that are named after another bundled plant, so that one settings file can serve both."""
    sections = (layer.data.get("parameters") for layer in layers)
    own = {key for section in sections if isinstance(section, dict) for key in section}
    return _narrowed(document, root, bundled_plants().keys() - own - {DEFAULT_PLANT}), root


def _under(document: Document, root: Location) -> dict[str, object]:
    data = document.data
    for step in root:
        data = data[str(step)]
    return data


def load_plant(name_or_file: str | None = None, overrides: Sequence[Overrides] = ()) -> Plant:
    return _built(plant_source(name_or_file, overrides), None)


def with_more(plant: Plant, fits: Callable[[Plant], object]) -> Plant | None:
    """The plant if it `fits`, or else a bundled plant that extends it and does, with the same settings."""
    if fits(plant):
        return plant
    sources = (plant_source(name, plant.source.overrides) for name in bundled_plants())
    larger = (_built(source, None) for source in sources if source.documents[:-1] == plant.source.documents)
    return next(filter(fits, larger), None)


def true_plant(described: Plant, overrides: Overrides) -> Plant:
    """The plant as it really is. Its PLC and interlock were set up from the description, and stay so."""
    plant = _built(replace(described.source, overrides=(*described.source.overrides, overrides)), described)
    if (plant.flowsheet.trips, plant.scan_s) != (described.flowsheet.trips, described.scan_s):
        where = overrides[0].where(overrides[1])
        raise UserError(
            f"{where}: trip limits and the scan belong to the interlock and the PLC. Set them under `plant:`."
        )
    return plant


def _built(source: Source, described: Plant | None) -> Plant:
    # Only the values count, and a settings file's other keys, such as its passwords, stay out of the cache.
    overrides = tuple((_narrowed(document, root), root) for document, root in source.overrides)
    source = replace(source, overrides=overrides)
    given = [(document.source, document.data) for document in (*source.documents, *(each for each, _ in overrides))]
    code = code_digest(*(Path(__file__).parents[1] / part for part in _CODE))
    key = hashlib.sha256(repr((code, source.name, given, described)).encode()).hexdigest()[:32]

    def build() -> Plant:
        from threadpoolctl import threadpool_limits

        from twin.compiler.assembly import build

        with threadpool_limits(1):  # on matrices this small, threads only wait for each other
            return build(source, described)

    if key not in _loaded:
        if len(_loaded) >= 64:
            del _loaded[next(iter(_loaded))]
        _loaded[key] = cached("plants", key, build)
    return _loaded[key]


_loaded: dict[str, Plant] = {}


def _narrowed(document: Document, root: Location, without: Container[str] = ()) -> Document:
    data: dict[str, object] = {key: value for key, value in _under(document, root).items() if key not in without}
    for step in reversed(root):
        data = {str(step): data}
    return replace(
        document, data=data, lines={key: line for key, line in document.lines.items() if key[: len(root)] == root}
    )
