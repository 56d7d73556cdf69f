"""Which projects are checked, and which package manager each one uses."""

import pytest


def list_node_summaries(report):
    return [text for text in (*report["checked"], *report["skipped"]) if "Node" in text]


@pytest.mark.parametrize(
    ("scripts", "log", "expected_codes"),
    [
        ({"fix": "prettier ."}, None, []),
        ({"fix": "prettier ."}, "sh: 1: prettier: not found", ["node.not-installed"]),
        ({"build:css": "prettier ."}, None, ["node.not-installed"]),
    ],
)
def test_node_tools_of_python_project_require_install_only_when_used(
    node_env, scripts, log, expected_codes
):
    node_env.create_project({"prettier": "3.0.0"}, is_installed=False, scripts=scripts)
    node_env.write_files({"pyproject.toml": '[project]\nname = "shop"\n'})
    assert node_env.list_codes(log) == expected_codes


@pytest.mark.parametrize("manager", ["npm", "pnpm"])
def test_readme_selects_manager_among_two_lockfiles(node_env, manager):
    node_env.create_project({})
    readme = f"Users: `npm install shop`\n\n```\n{manager} install\n```\n"
    node_env.write_files({"pnpm-lock.yaml": "lockfileVersion: '9.0'\n", "README.md": readme})
    node_env.create_stub("pnpm", "9.0.0")
    summary = node_env.get_only_finding("node.lock-conflict")["fix"]["summary"]
    assert summary.startswith(f"Use {manager} only")


def test_repository_without_node_has_no_node_results(node_env):
    node_env.write_files({"app.txt": "", ".tool-versions": "# nothing yet\n"})
    report = node_env.run_diagnose()
    assert node_env.list_codes() == []
    assert list_node_summaries(report) == []


def test_only_application_directories_require_install(node_env):
    node_env.create_project({"zod": "3.0.0"})
    for directory in ("client", "docs", "tests/fixtures/app"):
        node_env.create_project({"vue": "3.0.0"}, directory, is_installed=False)
    assert (
        node_env.get_only_finding("node.not-installed")["fix"]["command"] == "(cd client && npm ci)"
    )


def test_five_sibling_projects_require_no_install(node_env):
    for number in range(5):
        node_env.create_project({"zod": "3.0.0"}, f"lesson-{number}", is_installed=False)
    assert node_env.list_codes() == []


def test_tracked_lockfile_determines_manager(node_env):
    node_env.create_stub("yarn", "1.22.22")
    node_env.repo.create_commit("chore: lock", {"yarn.lock": 'zod@^3.0.0:\n  version "3.0.0"\n'})
    node_env.create_project({"zod": "3.0.0"})
    node_env.write_files({"node_modules/.package-lock.json": {}})

    conflict, installer = node_env.list_findings()

    assert "delete `package-lock.json`" in conflict["fix"]["summary"]
    assert "installed by npm, but the project uses yarn" in installer["message"]


def test_summaries_list_checked_and_skipped_projects(node_env):
    node_env.create_project({"zod": "3.0.0"}, "client", workspaces=["cart"])
    node_env.write_files({"client/cart/package.json": {"name": "cart"}})
    node_env.create_project({"vue": "3.0.0"}, "docs", is_installed=False)

    assert list_node_summaries(node_env.run_diagnose()) == [
        "Node 20.11.0, npm, 1 workspace, `package-lock.json`, 1 installed package, in `client`",
        "The Node packages of `docs/package.json`: not installed here",
    ]
