"""Parse the tracebacks in a log, and find the file or package that raised an error."""

import re
from dataclasses import dataclass

from devskills.diagnose.log import ErrorLog
from devskills.diagnose.toolchains.python.distributions import Distribution
from devskills.diagnose.toolchains.python.project import PythonProject
from devskills.diagnose.toolchains.python.sources import load_source_index
from devskills.reports.model import Location

# The frame formats of Python and of pytest.
_FRAME = re.compile(r'File "([^"<\n]+)", line (\d+).*|^(\S+\.py):(\d+): .*', re.M)
_INSTALLED_MODULE = re.compile(r".*/(?:site|dist)-packages/(\w+)")


@dataclass(frozen=True)
class Frame:
    path: str
    line: int
    is_module_level: bool

    @property
    def is_library(self) -> bool:
        return bool(self.installed_module) or "/lib/python" in self.path

    @property
    def installed_module(self) -> str:
        match = _INSTALLED_MODULE.match(self.path)
        return match[1] if match else ""


def parse_frames(log: ErrorLog, end_offset: int | None = None) -> list[Frame]:
    """List the frames before `end_offset`, innermost first."""
    frames = []
    for match in _FRAME.finditer(log.text[:end_offset]):
        path = (match[1] or match[3]).replace("\\", "/")
        frames.append(Frame(path, int(match[2] or match[4]), "<module>" in match[0]))
    return frames[::-1]


def find_project_location(project: PythonProject, end_offset: int | None = None) -> Location | None:
    """Find the innermost frame in the repository, even if the log is from another checkout."""
    paths = load_source_index(project.host).paths
    for frame in parse_frames(project.log, end_offset):
        parts = [] if frame.is_library else frame.path.split("/")
        for suffix in ("/".join(parts[index:]) for index in range(len(parts))):
            for path in (project.config.join_path(suffix), suffix):
                if path in paths:
                    return Location(path, frame.line)
    return None


def find_failing_package(
    project: PythonProject, end_offset: int | None = None
) -> Distribution | None:
    """Find the installed package that contains the innermost frame before `end_offset`."""
    frames = parse_frames(project.log, end_offset)
    module = next(
        (frame.installed_module for frame in frames if "/importlib/" not in frame.path), ""
    )
    return project.find_provider(module) if module else None
