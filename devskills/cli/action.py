"""The entry point of `action.yml`. It runs one command, with the Action's inputs as arguments."""

import json
import os
import sys
from pathlib import Path

from devskills.cli.main import run_cli
from devskills.cli.terminal import Terminal
from devskills.errors import DevskillsError
from devskills.integrations.github_action import (
    Job,
    StepOutput,
    disable_workflow_commands,
    write_json_output,
)
from devskills.reports.model import Report, Severity
from devskills.workspace.git.history import History
from devskills.workspace.git.runner import Git
from devskills.workspace.paths import find_root


class _ActionTerminal(Terminal):
    """Captures the command's result, and copies its errors to the summary and the annotations."""

    def __init__(self) -> None:
        super().__init__()
        self.output = StepOutput(lambda text: self.mask(text))  # `mask` is reassigned later
        self.document = ""
        self.report: Report | None = None

    def print_result(self, text: str) -> None:
        self.document = text

    def print_report(self, report: Report, output_format: str) -> None:
        self.report = report
        super().print_report(report, output_format)

    def print_error(self, error: DevskillsError) -> None:
        super().print_error(error)
        self.output.add_message(Severity.ERROR, f"{error} {error.hint}")

    def print_info(self, text: str) -> None:
        self.show_notice(text)
        self.output.add_message(Severity.INFO, text)


def main() -> int:
    terminal = _ActionTerminal()
    with disable_workflow_commands():
        try:
            exit_code = _run_job(terminal)
        except DevskillsError as error:
            terminal.print_error(error)
            exit_code = error.exit_code
    terminal.output.write_output()
    return exit_code


def _run_job(terminal: _ActionTerminal) -> int:
    job = Job(os.environ, History(Git(find_root(Path()))))
    for name in [name for name in os.environ if name.startswith("INPUT_")]:
        del os.environ[name]  # the child of `diagnose -- COMMAND` would inherit the token
    os.environ.update(job.build_environment())
    exit_code = run_cli(job.build_arguments(terminal.print_info), terminal)
    if terminal.document:
        terminal.show_notice(
            terminal.output.add_report(terminal.report)
            if terminal.report
            else terminal.output.add_description(json.loads(terminal.document))
        )
        write_json_output(job.command, terminal.document)
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
