"""Findings, and the formats in which reports are rendered."""
