"""JSON Schemas: validating arguments, and preparing a schema for the model."""

from tools.schemas.validation import validate_schema

__all__ = ["validate_schema"]  # Migrations name it by this path.
