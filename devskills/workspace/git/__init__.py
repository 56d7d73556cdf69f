"""Git: the hardened runner, the guard for a model's calls, and history and object readers."""
