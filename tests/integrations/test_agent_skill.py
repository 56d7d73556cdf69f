import re
import shlex
from pathlib import Path

from skills_ref import validate

SKILL_DIRECTORY = Path(__file__).parents[2] / "skills/devskills"


def test_the_skill_matches_the_format():
    assert validate(SKILL_DIRECTORY) == []


def test_its_commands_work(branch):
    branch.write_files({"build.log": "an odd failure\n"})
    commands = re.findall(
        r"^devskills (?!api-check)(.* --format json.*)",
        (SKILL_DIRECTORY / "SKILL.md").read_text(),
        re.M,
    )
    assert commands
    for command in commands:
        result = branch.run_devskills(*shlex.split(command))
        assert result.returncode == 0 and result.stdout.startswith("{"), result.stderr
