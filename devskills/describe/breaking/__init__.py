"""Finds breaking changes by comparing the public API of two commits."""
