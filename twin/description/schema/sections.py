"""What the sections of a plant file have in common: keys in any letter case, and short forms of a section."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from twin.config.documents import invalid
from twin.errors import suggest

# A number with its unit, or an expression. It stays text until it is read in its scope.
Value = Annotated[str, WithJsonSchema({"type": ["string", "number"]})]
Range = Annotated[list[Value], Field(min_length=2, max_length=2)]
Text = Annotated[str, Field(max_length=500)]
Names = Annotated[
    list[str],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given, json_schema_input_type=list[str] | str),
]


def lower(given: Any) -> Any:
    return given.strip().lower().replace(" ", "_").replace("-", "_") if isinstance(given, str) else given


def short_form(section: Any, key: str) -> BeforeValidator:
    """A bare value stands for the section with only `key`."""
    return BeforeValidator(
        lambda given: {key: given} if isinstance(given, str) else given, json_schema_input_type=section | Value
    )


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        spelt = {lower(key) if lower(key) in known else key: value for key, value in given.items()}
        for key in spelt if cls.model_config["extra"] == "forbid" else ():
            if key not in known:
                raise invalid(key, f"unknown key. {suggest(key, known)}")
        return spelt


class KeysAndNames(Keys):
    """Beside its own keys, it takes names from the plant, such as species, each with a value."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Value] = Field(init=False)
