"""All settings. In order of precedence they come from flags, EXOTHERM_* variables, .env, --config FILE and configs/."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from io import StringIO
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream
from platformdirs import user_state_path
from pydantic import Field, InstanceOf, SecretStr, field_validator

from twin.config import documents
from twin.config.documents import Document, Location, Section
from twin.config.plants import load_plant, plant_path
from twin.config.sections.hil import ControllerSettings, ModbusSettings
from twin.config.sections.history import HistorySettings
from twin.config.sections.model import ModelSettings
from twin.config.sections.server import ServerSettings
from twin.description.plant import Overrides, Plant
from twin.errors import UserError, choose, suggest
from twin.tags.declarations import SupervisorMode
from twin.tags.system import MAX_SPEED

PREFIX = "EXOTHERM_"
MAX_SEED = 2**32 - 1
_PLANT_KEYS = ("plant", "supervisor_plant")
_NAME = "from"  # among a plant's parameters, this key chooses the plant


class Passwords(Section):
    viewer: SecretStr | None = Field(None, min_length=1)
    operator: SecretStr | None = Field(None, min_length=1)
    instructor: SecretStr | None = Field(None, min_length=1)
    supervisor: SecretStr | None = Field(None, min_length=1)
    agent: SecretStr | None = Field(None, min_length=1)
    controller: SecretStr | None = Field(None, min_length=1)
    interlock: SecretStr | None = Field(None, min_length=1)


class Settings(Section):
    plant: InstanceOf[Plant] = Field(
        description="A bundled plant's name or a plant file, or else keys that change the chosen plant's parameters"
    )
    supervisor_plant: InstanceOf[Plant] | None = Field(
        None, description="A name or file: the plant as the supervisor believes it to be; by default `plant`"
    )
    host: str = Field("localhost", min_length=1, description="Where the plant listens, or where a client finds it")
    port: int = Field(4840, ge=0, le=65535, description="For OPC UA; 0 takes a free port")
    http_port: int = Field(8080, ge=0, le=65535, description="For the console; 0 takes a free port")
    state_dir: Path = Field(
        default_factory=lambda: user_state_path("exotherm", appauthor=False),
        description="Holds passwords, certificates, history and the saved plant; by default your own state folder",
    )
    scenario: str | None = Field(None, description="A name or file to start anew on; otherwise the saved plant resumes")
    seed: int | None = Field(None, ge=0, le=MAX_SEED, description="Replaces the scenario's seed")
    mode: SupervisorMode | None = Field(None, description="What the supervisor may do; a new plant starts in advisory")
    speed: float = Field(1.0, ge=0, le=MAX_SPEED, description="Plant seconds per second; 0 pauses")
    passwords: Passwords = Field(default_factory=Passwords)
    server: ServerSettings = Field(default_factory=ServerSettings)
    controller: ControllerSettings = Field(default_factory=ControllerSettings)
    modbus: ModbusSettings = Field(default_factory=ModbusSettings)
    history: HistorySettings = Field(default_factory=HistorySettings)
    model: ModelSettings = Field(default_factory=ModelSettings)

    @property
    def believed_plant(self) -> Plant:
        return self.supervisor_plant or self.plant

    @field_validator("mode", mode="before")
    @classmethod
    def _mode_by_name(cls, mode: Any) -> Any:
        if not isinstance(mode, str) or mode in [str(member.value) for member in SupervisorMode]:
            return mode
        try:
            return SupervisorMode[choose(mode, (member.name.lower() for member in SupervisorMode), "mode").upper()]
        except UserError as error:
            raise ValueError(str(error)) from None

    @field_validator("state_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        try:
            return folder.expanduser().absolute()
        except RuntimeError:
            raise ValueError(f"there is no home folder {folder.parts[0]}.") from None


class _Variables(Document):
    def where(self, location: Location) -> str:
        return f"{self.source}: {PREFIX}{'__'.join(map(str, location)).upper()}"


class _Flags(Document):
    def where(self, location: Location) -> str:
        return "--" + "-".join(map(str, location)).replace("_", "-")


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """The settings in force. A flag that is None was not given. EXOTHERM_CONFIG stands in for `config`."""
    sources = {".env": dotenv(), "environment": dict(os.environ)}
    named = config or (sources[".env"] | sources["environment"]).get(PREFIX + "CONFIG")
    layers = [_settings_file(Path(named))] if named else []
    layers += [_variables(source, variables) for source, variables in sources.items()]
    layers.append(_Flags("flags", {name: value for name, value in flags.items() if value is not None}))
    return settings_from(layers)


def settings_from(layers: Sequence[Document]) -> Settings:
    """Later layers override earlier ones."""
    overrides = [(layer, ("plant",)) for layer in layers if isinstance(layer.data.get("plant"), dict)]
    names = {key: _chosen(layers, key) for key in _PLANT_KEYS}
    plants = {"plant": load_plant(names["plant"], overrides)}
    if names["supervisor_plant"]:
        plants["supervisor_plant"] = _believed(names["supervisor_plant"], overrides, plants["plant"])
    others = [replace(layer, data={k: v for k, v in layer.data.items() if k not in _PLANT_KEYS}) for layer in layers]
    return documents.validate(Settings, [Document("defaults", plants), *others])


def _settings_file(path: Path) -> Document:
    document = documents.read(path)
    if document.data.keys() & {"units", "extends"}:
        raise UserError(f"{path} is a plant file. Give it to --plant, not to --config.")
    return document


def _chosen(layers: Sequence[Document], key: str) -> str | None:
    """The plant that the topmost source names. A settings file can name a plant file beside itself."""
    chosen = None
    for layer in reversed(layers):
        given = layer.data.get(key)
        name = given.pop(_NAME, None) if isinstance(given, dict) and key == "plant" else given
        if name is None or chosen:
            continue
        if not isinstance(name, str | Path):
            raise UserError(f"{layer.where((key,))}: expected a bundled plant's name, or a plant file.")
        try:
            chosen = str(plant_path(str(name), Path() if type(layer) is not Document else Path(layer.source).parent))
        except UserError as error:
            raise UserError(f"{layer.where((key,))}: {error}") from None
    return chosen


def _believed(name: str, overrides: Sequence[Overrides], plant: Plant) -> Plant:
    """The supervisor's plant shares only its tags' names and units with the true one."""
    believed = load_plant(name, overrides)
    theirs, ours = (
        {(tag.name, tag.unit, tag.name in each.table.movables) for tag in each.table.measured}
        for each in (believed, plant)
    )
    subject = f"the supervisor's plant, {believed.name}, must have"
    if odd := sorted({name for name, _, _ in theirs ^ ours}):
        listed = ", ".join(odd[:10])
        raise UserError(f"{subject} the tags, units and movable setpoints of {plant.name}. They differ in {listed}.")
    if believed.scan_s != plant.scan_s:
        raise UserError(f"{subject} the scan of {plant.name}, {plant.scan_s:g} s.")
    return believed


def bundled_plant(name: str | Path | None = None, /, **changes: Any) -> Plant:
    """A bundled plant or a plant file, with nested `changes` to its parameters, whatever the environment says."""
    return load_plant(None if name is None else str(name), [(Document("changes", {"plant": changes}), ("plant",))])


def dotenv() -> dict[str, str]:
    """The variables of the working folder's .env file."""
    path = Path(".env")
    values = {}
    for key, value, (text, line), _ in parse_stream(StringIO(documents.read_text(path) if path.is_file() else "")):
        if key is not None and value is not None:
            values[key.upper()] = value
        elif name := re.match(rf"\s*(?:\w+ +|\$env:)?({PREFIX}\w*)", text, re.IGNORECASE):
            line += text[: name.start(1)].count("\n")
            raise UserError(f".env, line {line}: {name[1][:100]} has no value. Write NAME=value, closing any quote.")
    return values


def _is_section(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Section)


def _variables(source: str, variables: Mapping[str, str]) -> Document:
    ours = {name.lower(): value for name, value in variables.items() if name.upper().startswith(PREFIX) and value}
    if not ours:
        return _Variables(source, {})  # without loading the reader, which takes a tenth of a second
    known = [PREFIX + key.upper() for key in (*Settings.model_fields, "config")]
    sections = [PREFIX + key.upper() for key, field in Settings.model_fields.items() if _is_section(field.annotation)]
    sections.append(f"{PREFIX}PLANT")
    for name in ours:
        head, nested, _ = name.upper().partition("__")
        if head not in (sections if nested else known):
            raise UserError(f"{source}: {name.upper()[:100]}: unknown setting. {suggest(head, known)}")
    if not (name := ours.get(plant := PREFIX.lower() + "plant", "{")).lstrip().startswith("{"):
        ours[plant] = json.dumps({_NAME: name})
    from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

    class FromVariables(BaseSettings, Settings):
        model_config = SettingsConfigDict(env_prefix=PREFIX, env_nested_delimiter="__")
        plant: dict[str, Any]  # type: ignore[assignment]

    reader = EnvSettingsSource(FromVariables)
    reader.env_vars = ours
    try:
        return _Variables(source, reader())
    except (SettingsError, json.JSONDecodeError) as error:
        raise UserError(
            f"{source}: {error}. Set one key at a time, as in {PREFIX}PLANT__TRIP__RATE_K_MIN=20."
        ) from None
