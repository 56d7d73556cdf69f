"""The manual lists exactly the finding codes that diagnose declares."""

import re

from devskills.diagnose.failures import UNEXPLAINED_ERROR
from devskills.diagnose.review import MODEL_FINDING
from devskills.diagnose.toolchains import TOOLCHAINS
from tests.support.tools import PROJECT


def iter_documented_codes():
    for page in PROJECT.glob("docs/diagnose*.md"):
        prefix = ""
        for line in page.read_text("utf-8").splitlines():
            if match := re.search(r"^#.*`(\w+)\.\*`|starts with `(\w+)\.`", line):
                prefix = match[1] or match[2]
            elif prefix and (cell := re.match(r"\| (`[^ |]+`(, `[^ |]+`)*) \|", line)):
                yield from expand_codes(prefix, re.findall(r"`(.+?)`", cell[1]))
            elif line.startswith("#"):
                prefix = ""
            elif not prefix:
                yield from re.findall(r"reported as `(.+?)`", line)


def expand_codes(prefix, row):
    """A code inherits the section's `prefix`, or, after `.` or `-`, that of the first in `row`."""
    first_code = row[0] if "." in row[0] else f"{prefix}.{row[0]}"
    for code in row:
        if code[0] in ".-":
            yield first_code.partition(code[0])[0] + code
        else:
            yield code if "." in code else f"{prefix}.{code}"


def test_the_manual_and_the_code_tables_are_equal():
    declared_codes = {code for toolchain in TOOLCHAINS for code in toolchain.codes}
    assert set(iter_documented_codes()) == declared_codes | {UNEXPLAINED_ERROR, MODEL_FINDING}
