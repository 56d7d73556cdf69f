"""Sending requests to each operation of a live service."""
