"""Validating exchanges and examples against the document, however they were obtained."""
