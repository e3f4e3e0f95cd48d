"""Reads a pprof file as columns, so that checking it takes no Python loop over its frames.

Protobuf merges the occurrences of a singular message and appends those of a repeated scalar. So a
schema with singular messages and repeated scalars parses all locations into one, whose `id` lists
every ID. Zeros are not written, so they are not listed.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from symbolize_app.profile.model import Profile

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"id": _Field.TYPE_UINT64, "index": _Field.TYPE_INT64, "raw": _Field.TYPE_BYTES}
_SCHEMA = {
    "References": {
        "sample": (2, "Sample"),
        "mapping": (3, "Mapping"),
        "location": (4, "Location"),
        "function": (5, "Function"),
    },
    "Sample": {"label": (3, "Label")},
    "Label": {"key": (1, "index"), "str": (2, "index"), "num_unit": (4, "index")},
    "Mapping": {"id": (1, "id"), "filename": (5, "index"), "build_id": (6, "index")},
    "Location": {"id": (1, "id"), "mapping_id": (2, "id"), "line": (4, "Line")},
    "Line": {"function_id": (1, "id")},
    "Function": {
        "id": (1, "id"),
        "name": (2, "index"),
        "system_name": (3, "index"),
        "filename": (4, "index"),
    },
    "Parts": {
        "sample": (2, "SampleParts"),
        "location": (4, "LocationParts"),
        "comment": (13, "index"),
    },
    "SampleParts": {"location_id": (1, "id"), "value": (2, "index"), "label": (3, "raw")},
    "LocationParts": {"line": (4, "raw")},
    "Header": {
        "sample_type": (1, "raw"),
        "string_table": (6, "raw"),
        "period_type": (11, "raw"),
    },
    "Outline": {
        "mapping": (3, "raw"),
        "location": (4, "raw"),
        "function": (5, "raw"),
        "string_table": (6, "raw"),
        "comment": (13, "index"),
    },
}


def references(data: bytes) -> Any:
    """Lists every ID and string index in the labels, mappings, locations and functions."""
    return _classes()["columns.References"].FromString(data)


def parts(data: bytes) -> Any:
    """Lists the fields that repeat inside records, so that they can be counted."""
    return _classes()["columns.Parts"].FromString(data)


def header(data: bytes) -> Profile:
    """Returns only a file's sample types, period type and strings. Raises `DecodeError`."""
    held = _classes()["columns.Header"].FromString(data)
    held.DiscardUnknownFields()
    return Profile.FromString(held.SerializeToString())


def outline(data: bytes) -> Any:
    """Returns a message whose records are still encoded. Serializing it loses nothing."""
    return _classes()["columns.Outline"].FromString(data)


@cache
def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="columns", package="columns", syntax="proto3")
    for name, members in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for member, (number, holds) in members.items():
            field = message.field.add(name=member, number=number)
            if holds in _SCALARS:
                field.label, field.type = _Field.LABEL_REPEATED, _SCALARS[holds]
            else:
                field.label, field.type = _Field.LABEL_OPTIONAL, _Field.TYPE_MESSAGE
                field.type_name = f".columns.{holds}"
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
