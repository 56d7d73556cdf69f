"""The repository root, and the guarded access to its paths, git and processes."""
