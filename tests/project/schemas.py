"""JSON Schemas, drawn from the library's types."""

import dataclasses
import types
import typing
from datetime import date, datetime
from decimal import Decimal

from fleetrules import Marker
from fleetrules.stored.codec import format_of

SCALARS = {
    str: {"type": "string"},
    int: {"type": "integer"},
    bool: {"type": "boolean"},
    type(None): {"type": "null"},
    Decimal: {"type": "string", "pattern": r"^[0-9]+(\.[0-9]+)?$"},
    date: {"type": "string", "format": "date"},
    datetime: {"type": "string", "format": "date-time"},
}


def schema_of(root):
    definitions = {}
    describe(root, definitions)
    top = definitions.pop(root.__name__)
    top["properties"] = {"format_version": {"const": format_of(root)}, **top["properties"]}
    top["required"].insert(0, "format_version")
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": root.__name__}
    return heading | top | {"$defs": dict(sorted(definitions.items()))}


def describe(kind, definitions):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind in SCALARS:
        return SCALARS[kind]
    if origin is typing.Literal:
        return {"enum": list(arguments)}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [describe(member, definitions) for member in arguments]}
    if origin is tuple:
        length = {} if ... in arguments else dict.fromkeys(("minItems", "maxItems"), len(arguments))
        return {"type": "array", "items": describe(arguments[0], definitions), **length}
    if kind.__name__ not in definitions:
        fields = dataclasses.fields(kind)
        definitions[kind.__name__] = {
            "description": kind.__doc__.partition("\n")[0],
            "type": "object",
            "properties": {field.name: describe(field.type, definitions) for field in fields},
            "required": [
                field.name for field in fields if is_tag(kind, field) or has_no_default(field)
            ],
        }
    return {"$ref": f"#/$defs/{kind.__name__}"}


def is_tag(kind, field):
    return field.name == "type" or (field.name == "kind" and kind in typing.get_args(Marker))


def has_no_default(field):
    return field.default is field.default_factory is dataclasses.MISSING
