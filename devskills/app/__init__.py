"""The Python API, the complete skill registry, chat and status checks."""
