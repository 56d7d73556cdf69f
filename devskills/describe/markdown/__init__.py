"""Rendering of facts and model output as a title and a Markdown body."""
