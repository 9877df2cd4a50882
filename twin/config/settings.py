"""All settings: flags over EXOTHERM_* over .env over --config FILE over configs/."""

import json
import os
import re
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream
from platformdirs import user_state_path
from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from twin.config import documents
from twin.config.documents import BUNDLED, Document, Location, Section
from twin.config.hil import ControllerSettings, ModbusSettings
from twin.config.history import HistorySettings
from twin.config.model import ModelSettings
from twin.config.plant import PLANT_KINDS, Plant
from twin.config.server import ServerSettings
from twin.errors import UserError, choose, suggest
from twin.tags.declarations import SupervisorMode
from twin.tags.system import MAX_SPEED

PREFIX = "EXOTHERM_"
BUNDLED_PLANT = BUNDLED / "plant.yaml"
MAX_SEED = 2**32 - 1


class Passwords(Section):
    viewer: SecretStr | None = Field(None, min_length=1)
    operator: SecretStr | None = Field(None, min_length=1)
    instructor: SecretStr | None = Field(None, min_length=1)
    supervisor: SecretStr | None = Field(None, min_length=1)
    agent: SecretStr | None = Field(None, min_length=1)
    controller: SecretStr | None = Field(None, min_length=1)
    interlock: SecretStr | None = Field(None, min_length=1)


class Settings(Section):
    plant: Plant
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


class _FromVariables(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_nested_delimiter="__")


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
    layers = [documents.read(BUNDLED_PLANT), *([documents.read(Path(named))] if named else [])]
    layers += [_variables(source, variables) for source, variables in sources.items()]
    layers.append(_Flags("flags", {name: value for name, value in flags.items() if value is not None}))
    return documents.validate(Settings, [*map(_with_plant_as_keys, layers)])


def _with_plant_as_keys(layer: Document) -> Document:
    """`plant: train` stands for the train's keys, at their bundled values, and `plant: reactor` for their absence."""
    if isinstance(kind := layer.data.get("plant"), str):
        try:
            layer.data["plant"] = {"train": {} if choose(kind, PLANT_KINDS, "plant") == "train" else None}
        except UserError as error:
            raise UserError(f"{layer.where(('plant',))}: {error}") from None
    return layer


def bundled_plant(**changes: Any) -> Plant:
    """The bundled reactor with nested `changes`, whatever the environment says."""
    layers = [documents.read(BUNDLED_PLANT), Document("changes", {"plant": changes})]
    return documents.validate(Settings, layers).plant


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
    known = [PREFIX + key.upper() for key in (*Settings.model_fields, "config")]
    sections = [PREFIX + key.upper() for key, field in Settings.model_fields.items() if _is_section(field.annotation)]
    for name in ours:
        head, nested, _ = name.upper().partition("__")
        if head not in (sections if nested else known):
            raise UserError(f"{source}: {name.upper()[:100]}: unknown setting. {suggest(head, known)}")
    if not (kind := ours.get(plant := PREFIX.lower() + "plant", "{")).lstrip().startswith("{"):
        ours[plant] = json.dumps(_with_plant_as_keys(_Variables(source, {"plant": kind})).data["plant"])
    reader = EnvSettingsSource(_FromVariables)
    reader.env_vars = ours
    try:
        return _Variables(source, reader())
    except (SettingsError, json.JSONDecodeError) as error:
        raise UserError(
            f"{source}: {error}. Set one key at a time, as in {PREFIX}PLANT__TRIP__RATE_K_MIN=20."
        ) from None
