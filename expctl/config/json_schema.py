"""The JSON Schema of an experiment file."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from expctl.actions import ACTIONS, ALIASES
from expctl.config.schema import Block, Experiment
from expctl.core.options import Options

_INTERPOLATION = {"type": "string", "pattern": r"\$\{|^\?\?\?$"}


class _Generator(GenerateJsonSchema):
    """Describes what is written in a file, which is looser than what it becomes."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_field_schema(self, schema: Any) -> JsonSchemaValue:
        field = super().model_field_schema(schema)
        notes: dict[str, Any] = {
            key: field.pop(key) for key in ("default", "description") if key in field
        }
        return {**notes, "anyOf": [*field.get("anyOf", [field]), _INTERPOLATION]}

    def field_is_required(self, field: Any, total: bool) -> bool:
        return False  # another file or the command line may give it

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {**super().str_schema(schema), "type": ["string", "number"]}

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        """The schema of a key that a function reads; a list may be written as its only item."""
        listed = super().function_before_schema(schema)
        return {"anyOf": [listed, listed["items"]]} if "items" in listed else listed


def json_schema() -> dict[str, Any]:
    classes: list[type[Options]] = [Experiment, Block, *ACTIONS.values()]
    references, whole = models_json_schema(
        [(cls, "validation") for cls in classes], schema_generator=_Generator
    )
    definitions = whole["$defs"]
    own = {
        cls: definitions.pop(references[cls, "validation"]["$ref"].rpartition("/")[2])
        for cls in dict.fromkeys(classes)
    }
    names = {"enum": [*ACTIONS, *ALIASES]}
    action = own[Block]["properties"]["action"]
    action["anyOf"] = [names, {"type": "array", "items": names}, {"type": "string", "pattern": ":"}]

    def block(actions: list[str]) -> dict[str, Any]:
        schemas = [own[Block], *(own[ACTIONS[name]] for name in actions)]
        keys: dict[str, list[Any]] = {}
        for key, value in (item for schema in schemas for item in schema["properties"].items()):
            if value not in keys.setdefault(key, []):
                keys[key].append(value)
        properties = {key: v[0] if len(v) == 1 else {"anyOf": v} for key, v in keys.items()}
        return {"type": ["object", "null"], "properties": properties, "additionalProperties": False}

    definitions["AnyBlock"] = {**block(list(ACTIONS)), "type": "object", "required": ["action"]}
    blocks = {
        name: {
            "description": own[ACTIONS[action_name]].get("description", ""),
            "if": {"type": "object", "required": ["action"]},
            "then": {"$ref": "#/$defs/AnyBlock"},
            "else": block([action_name]),
        }
        for name, action_name in ({name: name for name in ACTIONS} | ALIASES).items()
    }
    return {
        "$schema": _Generator.schema_dialect,
        "title": "An expctl experiment",
        "type": "object",
        "properties": {
            **own[Experiment]["properties"],
            "defaults": {"type": "array", "description": "Groups to compose this file over."},
            "hydra": {"type": "object", "description": "Hydra's keys: see expctl --hydra-help."},
            **blocks,
        },
        "additionalProperties": {"$ref": "#/$defs/AnyBlock"},
        "$defs": definitions,
    }
