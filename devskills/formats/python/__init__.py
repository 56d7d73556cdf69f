"""Parsers for Python manifests and lock files."""
