import json
import os
import subprocess
import sys

import pytest

from devskills.diagnose.shells import Shell, UnquotableError
from tests.support.repo import TempRepo
from tests.support.tools import require_program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names must be valid Unicode")
NAME, ESCAPED_NAME = os.fsdecode(b"d\xe9ploie.sh"), "d\\xe9ploie.sh"
CRLF_SCRIPT = "#!/bin/sh\r\necho ok\r\n"


@pytest.mark.parametrize("output_format", ["text", "markdown", "json", "junit", "sarif"])
def test_every_report_format_names_the_file(repo, output_format):
    repo.create_commit("start", {NAME: CRLF_SCRIPT})
    output = repo.run_devskills("diagnose", "--format", output_format).stdout
    assert {"json": json.dumps(ESCAPED_NAME), "sarif": '"d%E9ploie.sh"'}.get(
        output_format, ESCAPED_NAME
    ) in output
    assert "udce9" not in output and "dploie" not in output


@pytest.mark.parametrize("name", [NAME, "a\x1b[0mb.sh", "a\rb.sh", "a\nb.sh", "100%\t'.sh"])
def test_fix_command_modifies_the_reported_file(repo, name):
    repo.create_commit("start", {name: CRLF_SCRIPT})
    command = repo.run_diagnose()["findings"][0]["fix"]["command"]
    subprocess.run(["sh", "-c", command], cwd=repo.path, check=True)
    assert b"\r" not in (repo.path / name).read_bytes()


@pytest.mark.parametrize(
    ("syntax", "word"), [("powershell", NAME), ("posix", "a\n"), ("posix", "d\ufffdploie.sh")]
)
def test_unrepresentable_name_raises_on_quoting(syntax, word):
    with pytest.raises(UnquotableError):
        Shell("any", syntax).quote_word(word)


@pytest.mark.parametrize(("name", "syntax"), [("zsh", "posix"), ("fish", "fish")])
def test_zsh_and_fish_receive_original_bytes(name, syntax):
    word = f"-{NAME} $a\n'%s"
    command = f"printf %s {Shell(name, syntax).quote_word(word)}"
    assert subprocess.check_output([require_program(name), "-c", command]) == os.fsencode(word)


def test_skills_accept_escaped_name_from_listing(repo):
    repo.create_commit("start", {NAME: "echo ok\n", os.fsdecode(b"caf\xe9/.env"): "A=unmasked\n"})
    assert repo.run_skill("list_files", pattern="*.sh")[1] == ESCAPED_NAME
    assert repo.run_skill("search_files", pattern="echo")[1] == f"{ESCAPED_NAME}:1:echo ok"
    assert repo.run_skill("read_file", path=ESCAPED_NAME)[1] == "1\techo ok"
    assert repo.run_skill("run_git", args=["ls-files", "--", ESCAPED_NAME])[1] == ESCAPED_NAME
    assert repo.run_skill("run_git", args=["show", f"HEAD:{ESCAPED_NAME}"])[1] == "echo ok"
    assert repo.run_skill("run_git", args=["show", "HEAD:caf\\xe9/.env"])[0] == "denied"
    assert repo.run_skill("read_file", path="caf\\xe9/.env")[0] == "denied"
    assert repo.run_skill("write_file", "--yes", path=ESCAPED_NAME, content="new")[0] == "ok"
    assert (repo.path / NAME).read_text() == "new"


def test_descriptions_keep_undecodable_names_distinct(tmp_path):
    repo = TempRepo(tmp_path.resolve() / os.fsdecode(b"d\xe9p\xf4t"))
    repo.start_branch({"pyproject.toml": "[tool.pytest]\n"})
    names = [os.fsdecode(name) for name in (b"test_\xe8.py", b"test_\xe9.py")]
    repo.create_commit("test: add two", dict.fromkeys(names, "def test_a():\n    pass\n"))
    repo.write_files({NAME: "new"})
    report = repo.run_describe()
    assert [file["path"] for file in report["files"]] == ["test_\\xe8.py", "test_\\xe9.py"]
    assert "pytest" in report["body"] and "pytest '" not in report["body"]
    release = json.loads(repo.run_devskills("release-summary", "--format", "json").stdout)
    assert release["uncommitted"] == [ESCAPED_NAME]
