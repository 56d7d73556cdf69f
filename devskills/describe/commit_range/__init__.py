"""Resolution of a pull request's base, head and commits."""
