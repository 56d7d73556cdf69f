import json
import subprocess
import sys

PROGRAM = """
import json, sys
from devskills import Repository
from devskills.cli.main import run_cli
from devskills.cli.terminal import Terminal

{statement}
module_count = sum(name.startswith("anthropic.") for name in sys.modules)
print(json.dumps([sys.get_lazy_imports(), bool(sys.get_lazy_imports_filter()), module_count]))
"""


def read_import_state(repo, statement):
    """Return the import mode, whether a filter is set, and the count of loaded SDK modules."""
    argv = [sys.executable, "-P", "-c", PROGRAM.format(statement=statement)]
    return json.loads(subprocess.check_output(argv, cwd=repo.path).splitlines()[-1])


def test_only_the_cli_enables_lazy_imports(branch, model):
    *cli_state, cli_count = read_import_state(branch, "run_cli(['pr-describe'], Terminal())")
    *api_state, api_count = read_import_state(branch, "Repository().ask('What is this?')")

    assert len(model.requests) == 2
    assert (cli_state, api_state) == (["all", True], ["normal", False])
    assert 0 < cli_count < api_count / 2


def test_cached_response_loads_no_sdk_module(branch, model):
    branch.run_describe()
    state = read_import_state(branch, "run_cli(['pr-describe'], Terminal())")
    assert state == ["normal", False, 0]
