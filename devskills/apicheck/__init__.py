"""Finding drift between an OpenAPI document and the live service."""
