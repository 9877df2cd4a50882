"""Reading what people write. Every error names the file, the line, the key and what is allowed."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from twin.errors import UserError, suggest

BUNDLED = Path(__file__).parents[2] / "configs"
MAX_BYTES = 128 * 1024
MAX_VALUES = 20_000
MAX_DEPTH = 20

Location = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

# What word processors and input methods make of YAML's own signs. A dash inside a path or a password stays.
_TYPOGRAPHY = str.maketrans(
    {"−": "-", "“": '"', "”": '"', "\ufeff": None}
    | dict.fromkeys("\u00a0\u202f\u3000", " ")
    | {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)}
)
_DASH_AS_SIGN = re.compile(r"(^ *|: +)–", re.MULTILINE)


class Section(BaseModel):
    """A frozen group of keys that refuses unknown ones."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise invalid(key, f"unknown key. {suggest(key, cls.model_fields)}")
        return given


def invalid(key: str, message: str) -> PydanticCustomError:
    """An error from a whole section's validator that is one key's fault."""
    return PydanticCustomError("key", "{message}", {"key": key, "message": message})


@dataclass
class Document:
    """Nested values, and where they came from."""

    source: str
    data: dict[str, Any]
    lines: dict[Location, int] = field(default_factory=dict)
    keeps_case: bool = False

    def holds(self, location: Location) -> bool:
        value: Any = self.data
        for step in location:
            entries = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
            if (value := {_folded(key): item for key, item in entries}.get(_folded(step))) is None:
                return False
        return True

    def where(self, location: Location) -> str:
        lines = {tuple(map(_folded, place)): line for place, line in self.lines.items()}
        starts = (tuple(map(_folded, location[:length])) for length in range(len(location), 0, -1))
        line = next((f", line {lines[start]}" for start in starts if start in lines), "")
        key = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step[:100]}" for step in location)
        return f"{self.source}{line}: {key[1:]}" if key else self.source


def _folded(step: str | int) -> str | int:
    return step.lower() if isinstance(step, str) else step


def read_bytes(path: Path, most_bytes: int, limit_in_words: str) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(most_bytes + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}.") from None
    if len(content) > most_bytes:
        raise UserError(f"{path} is larger than the limit of {limit_in_words}.")
    return content


def read_text(path: Path) -> str:
    content = read_bytes(path, MAX_BYTES, f"{MAX_BYTES // 1024} KiB")
    return content.decode(json.detect_encoding(content), errors="replace")


def read(path: Path) -> Document:
    return parse(read_text(path), str(path))


def tidied(text: str) -> str:
    return _DASH_AS_SIGN.sub(r"\1-", text.translate(_TYPOGRAPHY).expandtabs(4))


def parse(text: str, source: str, keep_case: bool = False) -> Document:
    """YAML or JSON. Scalars stay text for the model to convert, so YAML's guesses (010, 1:30, no) never apply.

    Keys become lower case, unless they can be the user's own names, as in a plant file.
    """
    if len(text) > MAX_BYTES:
        raise UserError(f"{source} is larger than the limit of {MAX_BYTES // 1024} KiB.")
    document = Document(source, {}, keeps_case=keep_case)
    try:
        root = yaml.compose(tidied(text), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = " Put a Windows path in single quotes." if "escape" in str(error.problem) else ""
        advice += " Indent with spaces, not tabs." if "\t" in text else ""
        raise UserError(f"{source}{line}: not valid YAML: {error.problem}.{advice}") from None
    except (yaml.YAMLError, RecursionError, OverflowError, ValueError):
        raise UserError(f"{source}: not YAML text, or nested deeper than {MAX_DEPTH} levels.") from None
    if root is not None and not isinstance(root, yaml.MappingNode):
        raise UserError(f"{source}: expected lines of the form 'key: value'.")
    document.data = _plain(root, (), document) if root else {}
    return document


def _plain(node: yaml.Node, location: Location, document: Document) -> Any:
    document.lines.setdefault(location, node.start_mark.line + 1)
    if len(document.lines) > MAX_VALUES or len(location) > MAX_DEPTH:
        raise UserError(f"{document.source}: past the limit of {MAX_VALUES} values or {MAX_DEPTH} levels of nesting.")
    if isinstance(node, yaml.ScalarNode):
        return None if node.style is None and node.value in ("", "~", "null") else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*location, index), document) for index, item in enumerate(node.value)]
    entries = {}
    for key_node, value_node in node.value:
        line = key_node.start_mark.line + 1
        if not isinstance(key_node, yaml.ScalarNode):
            raise UserError(f"{document.source}, line {line}: a key must be plain text.")
        key = key_node.value.strip() if document.keeps_case else key_node.value.strip().lower()
        if key in entries:
            raise UserError(f"{document.where((*location, key))}: given again on line {line}. Keep one.")
        document.lines[(*location, key)] = line
        entries[key] = _plain(value_node, (*location, key), document)
        if entries[key] is None and getattr(node, "flow_style", False) and value_node.value == "":
            raise UserError(
                f"{document.where((*location, key))}: has no value. Put a space after each colon, "
                "write decimals with a point, and put quotes around a text that has commas."
            )
    return {key: value for key, value in entries.items() if value is not None}


def validate(model: type[Model], layers: Sequence[Document], context: Any = None) -> Model:
    """Merge `layers`, later over earlier, into one model. An error blames the layer that gave the value."""
    merged: dict[str, Any] = {}
    for layer in layers:
        merged = merge(merged, layer.data)
    try:
        return model.model_validate(merged, context=context)
    except ValidationError as failure:
        raise UserError("\n".join(_explain(error, model, layers) for error in failure.errors()[:10])) from None


def merge(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: merge(base.get(key), value) for key, value in over.items()}


def _explain(error: ErrorDetails, model: type[BaseModel], layers: Sequence[Document]) -> str:
    # A step in angle brackets says which type of section it is, and is no key.
    location = tuple(step for step in error["loc"] if not str(step).startswith("<"))
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "key":
        # The first layer holds the defaults: where keys disagree, the user's file is the one to name.
        location = (*location, error["ctx"]["key"])
    elif error["type"] == "missing":
        message = "is missing."
    elif error["type"] in ("model_type", "dict_type"):
        message = "expected lines of the form 'key: value' here."
    elif error["type"] == "string_type" and isinstance(error["input"], dict | list):
        message = "expected one value here."
    elif error["type"] in ("tuple_type", "list_type"):
        message = "expected a list, with '- ' before each item."
    elif error["type"] != "value_error":
        secret = "Secret" in str(_field_at(model, location))
        given = "" if secret else f", not {str(error['input'])[:60]!r}"
        message = (
            f"{message.replace('Input should', 'should').partition(', unable')[0]}{given}.{_bounds(model, location)}"
        )
    holders = (
        layer for size in range(len(location), -1, -1) for layer in layers[:0:-1] if layer.holds(location[:size])
    )
    return f"{next(holders, layers[0]).where(location)}: {message}"


def _field_at(model: Any, location: Location) -> Any:
    found = None
    for key in (step for step in location if isinstance(step, str)):
        model = next((part for part in (model, *get_args(model)) if hasattr(part, "model_fields")), None)
        if model is None or key not in model.model_fields:
            break
        found = model.model_fields[key]
        model = found.annotation
    return found


def _bounds(model: type[BaseModel], location: Location) -> str:
    words = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
    rules = getattr(_field_at(model, location), "metadata", ())
    parts = [
        f"{word} {getattr(rule, name):.12g}" for rule in rules for name, word in words.items() if hasattr(rule, name)
    ]
    return f" Allowed: {' and '.join(parts)}." if parts else ""
