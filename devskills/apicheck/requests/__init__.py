"""Generating and encoding requests."""
