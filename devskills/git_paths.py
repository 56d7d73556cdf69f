"""Repository-relative paths with `/` separators. The root directory is the empty string."""

from collections.abc import Iterator

from devskills.text import get_parent_directory


def get_basename(path: str) -> str:
    return path.rpartition("/")[2]


def join_path(directory: str, path: str) -> str:
    return f"{directory}/{path}" if directory and path else directory or path


def get_relative_path(path: str, directory: str) -> str:
    return path[len(directory) + 1 :] if directory else path


def iter_ancestors(path: str) -> Iterator[str]:
    """Yield the ancestor directories of `path`, innermost first."""
    while path:
        path = get_parent_directory(path)
        yield path
