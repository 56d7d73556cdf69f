"""Static analysis of a change's commits and files."""
