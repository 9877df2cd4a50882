"""Tools: one declaration gives the schema that a model sees and the check that its arguments must pass."""

import json
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from supervisor.llm.messages import ToolSpec
from twin.errors import UserError, suggest

_MOST_PROBLEMS = 4


class Arguments(BaseModel):
    """Strict, as a model's "NaN" or true must never pass for a number. A subclass's docstring describes its tool."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


Given = TypeVar("Given", bound=Arguments)


class Malformed(UserError):
    """A call that names no tool, or whose arguments do not fit."""


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@cache
def _described(arguments: Any) -> tuple[str, dict[str, Any]]:
    schema = arguments.model_json_schema(schema_generator=_Untitled)
    del schema["title"]
    return " ".join(schema.pop("description", "").split()), schema


def spec_of(name: str, arguments: type[Arguments]) -> ToolSpec:
    key: Any = arguments  # mypy doubts that a model's class can be hashed
    return ToolSpec(name, *_described(key))


def checked(arguments: type[Given], given: Any) -> Given:
    if not isinstance(given, dict):
        raise Malformed("The arguments must be one JSON object.")
    try:
        return arguments.model_validate(_as_meant(arguments, given))
    except ValidationError as error:
        problems = (
            f"{'.'.join(str(part)[:40] for part in problem['loc'])}: {problem['msg']}".lstrip(": ")
            for problem in error.errors()[:_MOST_PROBLEMS]
        )
        fields = ", ".join(arguments.model_fields) or "none"
        raise Malformed(f"Invalid arguments. {'; '.join(problems)}. The arguments are: {fields}.") from None


def _as_meant(arguments: type[Arguments], given: dict[str, Any]) -> dict[str, Any]:
    """Hosts send null for an optional argument that was left out, and a list or an object as JSON text."""
    meant = dict(given) if arguments.model_fields else {}  # a small model fills the gap with bits of the schema
    for name, field in arguments.model_fields.items():
        if meant.get(name) is None and not field.is_required():
            meant.pop(name, None)
        elif isinstance(meant.get(name), str) and get_origin(field.annotation) in (list, dict):
            with suppress(ValueError, RecursionError):
                meant[name] = json.loads(meant[name])
    return meant


def as_data(value: Any) -> str:
    """JSON in which no text can pass for markup, so nothing inside can close the element around it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str).replace("<", "\\u003c")


def plain(text: str) -> str:
    """Without control characters, which a terminal would obey, or lone surrogates, which cannot be encoded."""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)


@dataclass(frozen=True)
class Tool(Generic[Given]):
    """`run` returns anything that JSON can hold, or raises `UserError` with words for the model.

    A tool that `acts` changes what the others would return, and decides for itself what a repeated call means.
    `spec` replaces the description that `arguments` gives.
    """

    name: str
    arguments: type[Given]
    run: Callable[[Given], Awaitable[Any]]
    acts: bool = False
    spec: ToolSpec | None = None


class Toolbox:
    def __init__(self, tools: Iterable[Tool[Any]] = ()) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self.specs = [tool.spec or spec_of(name, tool.arguments) for name, tool in self._tools.items()]
        self.acting = {name for name, tool in self._tools.items() if tool.acts}

    async def call(self, name: str, given: Any) -> str:
        if name not in self._tools:
            raise Malformed(f"There is no tool {name[:60]!r} here. {suggest(name, self._tools)}")
        tool = self._tools[name]
        return as_data(await tool.run(checked(tool.arguments, given)))
