"""The pre-push hook: its installation, its gates and its background worker."""
