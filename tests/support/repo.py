"""A real git repository in a temporary directory, with methods that run the CLI in it."""

import json
import subprocess
import sys

from tests.support.in_process import run_in_process

GIT_CONFIG = """\
[user]
name = Test
email = test@example.invalid
[gc]
auto = 0
[maintenance]
auto = false
"""


class TempRepo:
    def __init__(self, path, *init_options):
        self.path = path
        self._clock = 1_700_000_000
        path.mkdir(parents=True, exist_ok=True)
        if not (path / ".git").exists():
            self.run_git("init", "--template=", "--initial-branch=main", *init_options)

    def run_git(self, *args, stdin=""):
        """Run git with a clock that advances 60 s per call, for a deterministic commit order."""
        self._clock += 60
        date = f"{self._clock} +0000"
        result = subprocess.run(
            ["env", f"GIT_AUTHOR_DATE={date}", f"GIT_COMMITTER_DATE={date}", "git", *args],
            cwd=self.path,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def write_files(self, files):
        """Write text or bytes by path. None deletes; content that starts with #! is executable."""
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink()
                continue
            data = content.encode() if isinstance(content, str) else content
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            if data.startswith(b"#!"):
                path.chmod(0o755)

    def create_commit(self, message, files=None):
        self.write_files(files or {})
        self.run_git("add", "--all", "--force")
        self.run_git("commit", "--allow-empty", "--file=-", stdin=message)
        return self.run_git("rev-parse", "HEAD")

    def start_branch(self, files, branch="topic"):
        """Commit `files` on the current branch, then create and switch to `branch`."""
        self.create_commit("chore: set up the project", files)
        self.run_git("switch", "--create", branch)

    def add_remote(self, name, branches, default=None):
        """Record a remote as if it had been fetched."""
        self.run_git("remote", "add", name, str(self.path.parent / f"{name}.git"))
        for branch, revision in branches.items():
            self.run_git("update-ref", f"refs/remotes/{name}/{branch}", revision)
        if default:
            self.run_git(
                "symbolic-ref", f"refs/remotes/{name}/HEAD", f"refs/remotes/{name}/{default}"
            )

    def run_subprocess(self, *args, cwd=None):
        result = subprocess.run(
            [sys.executable, "-P", "-m", "devskills", *args],
            cwd=cwd or self.path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=60,
        )
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def run_devskills(self, *args):
        """Like `run_subprocess`, but in the test process."""
        return run_in_process(self.path, *args)

    def run_diagnose(self, *args):
        """Return the JSON of `diagnose`, and assert that the exit status matches the findings."""
        result = self.run_devskills("diagnose", "--format", "json", *args)
        report = json.loads(result.stdout or "null")
        assert report, result.stderr
        has_errors = any(finding["severity"] == "error" for finding in report["findings"])
        assert result.returncode == has_errors, result.stderr
        return report

    def run_skill(self, name, *options, **arguments):
        """Return the status and the output of `skills run`."""
        args = ("--args", json.dumps(arguments), "--format", "json", *options)
        result = json.loads(self.run_devskills("skills", "run", name, *args).stdout)
        return result["status"], result["output"]

    def list_skills(self):
        """Return the entries of `skills list` by name. Of duplicates, the unavailable one."""
        entries = json.loads(self.run_devskills("skills", "list", "--format", "json").stdout)
        return {entry["name"]: entry for entry in entries}

    def run_describe(self, *args):
        """Return the JSON of `pr-describe`, after asserting that it succeeded."""
        result = self.run_devskills("pr-describe", "--format", "json", *args)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)
