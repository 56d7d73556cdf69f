import pytest

from devskills.diagnose.host import Host
from devskills.diagnose.versions import read_version_pins
from devskills.workspace.root import Workspace


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        (
            ".tool-versions",
            "# a\nnodejs 26 24 # b\njq\n",
            [("nodejs", ["26", "24"], 2), ("jq", [], 3)],
        ),
        ("api/.python-version", "\n3.15\n3.14\n", [("python", ["3.15", "3.14"], 2)]),
        (".nvmrc", "lts/iron\r\n", [("node", ["lts/iron"], 1)]),
        (".prototools", 'node = "26"\n', [("node", ["26"], 1)]),
        ("mise.toml", '[tools]\ngo = ["1.26", {version = "1.25"}]', [("go", ["1.26", "1.25"], 2)]),
        ("mise.toml", "[tools\n", []),
        (".ruby-version", "# none\n", []),
    ],
)
def test_version_pins_are_parsed(repo, path, text, expected):
    repo.write_files({path: text})
    pins = read_version_pins(Host(Workspace(repo.path), repo.path), path)
    assert [(pin.tool, pin.versions, pin.location.line) for pin in pins] == expected
    assert all(pin.location.path == path for pin in pins)
