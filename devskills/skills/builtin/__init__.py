"""The built-in skills."""

from typing import Any

from devskills.skills.builtin.commands import run_command, run_git
from devskills.skills.builtin.reading import list_files, read_file, search_files
from devskills.skills.builtin.writing import write_file
from devskills.skills.definition import Skill

REPOSITORY_READ_SKILLS: tuple[Skill[Any], ...] = (run_git, read_file, list_files, search_files)
READ_SKILLS: tuple[Skill[Any], ...] = (*REPOSITORY_READ_SKILLS, run_command)
BUILTIN_SKILLS: tuple[Skill[Any], ...] = (*READ_SKILLS, write_file)
