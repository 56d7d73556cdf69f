"""The HTTP layer: the target, credentials, messages and the rate-limited client."""
