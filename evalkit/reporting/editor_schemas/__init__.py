"""JSON Schemas for editors, built from the keys and types that the loader reads.

They know the shape of a file. What it means, such as whether a pattern compiles, is for `lint`.
"""

from evalkit.reporting.editor_schemas.config import config_schema
from evalkit.reporting.editor_schemas.suite import cases_schema, probes_schema
from evalkit.store.files import FORMAT
from evalkit.syntax.shapes import Schema

KINDS = {"cases": cases_schema, "config": config_schema, "probes": probes_schema}


def schema_of(kind: str) -> Schema:
    return {
        # The latest draft that the common YAML and TOML editor plugins all understand.
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": f"format: {FORMAT}",
        "title": f"evalkit {kind}",
        **KINDS[kind](),
    }
