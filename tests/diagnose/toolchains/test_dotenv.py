import sys

import pytest

SECRET = "q7-made-up-4f9c1e8b2d6a"
TEMPLATE = "APP_ID=\nHOOK_KEY=\n\n# Optional\nSENTRY_DSN=\n"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads the kernel's socket table")


@pytest.fixture(autouse=True)
def _ignore_env_file(repo):
    repo.write_files({".gitignore": ".env\n"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_unset_key_is_reported_in_every_encoding(repo, workstation, encoding):
    files = {".env.example": TEMPLATE, ".env": f'export APP_ID="{SECRET}" # mine\nHOOKS_KEY=1\n'}
    repo.write_files(
        {name: text.replace("\n", "\r\n").encode(encoding) for name, text in files.items()}
    )

    finding = workstation.expect_finding("settings.key-missing")

    assert finding["message"] == "Nothing sets `HOOK_KEY`, which `.env.example` lists."
    assert finding["location"] == {"path": ".env.example", "line": 2}
    assert "`HOOKS_KEY`" in finding["evidence"]
    assert SECRET not in workstation.output
    workstation.set_variable("HOOK_KEY", "1")
    assert workstation.list_findings() == []


@pytest.mark.parametrize(
    ("files", "target"),
    [
        ({"api/.env.sample": TEMPLATE}, "api/.env"),
        ({".env.local.example": TEMPLATE}, ".env.local"),
        (
            {"db.yml.dist": "a", "README.md": "cp db.yml.dist db.yml", ".gitignore": "db.yml"},
            "db.yml",
        ),
        ({"compose.yaml": "services: {a: {env_file: a.env}}", "a.env.example": "A=1"}, "a.env"),
    ],
)
def test_a_missing_file_is_created_from_its_template(repo, workstation, files, target):
    workstation.install_program("docker")
    repo.write_files(files)

    assert f"`{target}`" in workstation.list_findings()[0]["message"]
    assert workstation.apply_fixes() == []
    assert (repo.path / target).is_file()


@pytest.mark.parametrize(
    ("text", "log", "code", "line"),
    [
        (f'A=1\n\nB="{SECRET}\n', None, "malformed", 3),
        (f"A={SECRET}\nA=2\n", None, "duplicate-key", 1),
        (f"A_URL=postgres://me:a#{SECRET}@db.invalid/a\n", None, "bad-url", 1),
        ("A=1\nNAME=My App\n", "./.env: line 2: App: command not found", "malformed", 2),
        (f"DB_PASSWORD=a#{SECRET}\n", None, "value-misread", 1),
        (f"A_KEY='$a'\nDB_PASSWORD={SECRET}$b\n", None, "value-misread", 2),
        ("A=5434 # ours\n", "invalid hostPort: 5434 # ours", "value-misread", 1),
        ('A="shop"\n', 'database ""shop"" does not exist', "value-misread", 1),
        ("API_KEY=\n", "API_KEY environment variable is not set", "key-empty", 1),
        (f"API_KEY={SECRET}\n", "KeyError: 'API_KEY'", "not-loaded", 1),
    ],
)
def test_an_invalid_variable_is_reported_by_line_without_its_value(
    repo, workstation, text, log, code, line
):
    repo.write_files({".env": text})

    assert workstation.expect_finding(f"settings.{code}", log)["location"] == {
        "path": ".env",
        "line": line,
    }
    assert SECRET not in workstation.output


def test_a_copied_template_that_was_not_filled_in(repo, workstation):
    text = "JWT_SECRET=\nAPI_KEY=your-key-here\nANALYTICS_ID=\n"
    repo.write_files({".env.example": text, ".env": text})

    assert workstation.expect_finding("settings.key-unfilled")["message"].startswith(
        "`JWT_SECRET` and `API_KEY` "
    )


def test_an_unset_variable_in_a_real_script(workstation):
    log = workstation.capture_failure("set -u; echo $REGION")

    assert "`REGION`" in workstation.expect_finding("settings.key-missing", log)["message"]


def test_the_shell_overrides_the_file(repo, workstation):
    repo.write_files({".env": "DB_NAME=shop\n"})
    workstation.set_variable("DB_NAME", SECRET)

    assert "DB_NAME" in workstation.expect_finding("settings.overridden")["fix"]["command"]
    assert SECRET not in workstation.output


def test_a_tracked_secret_is_distinguished_from_committed_defaults(repo, workstation):
    repo.create_commit("start", {".gitignore": "", ".env": "SECRET_KEY=changethis\nDEBUG=1\n"})
    assert workstation.list_findings() == []
    repo.create_commit("oops", {".env": f"SECRET_KEY={SECRET}\n"})

    finding = workstation.expect_finding("settings.secret-tracked")

    assert SECRET not in workstation.output
    assert workstation.run_shell(finding["fix"]["command"]).returncode == 0
    assert workstation.list_findings() == []


@pytest.mark.parametrize("is_listening", [True, False])
@pytest.mark.parametrize(
    "text",
    [
        "DATABASE_URL=postgres://me:{secret}@localhost:{port}/shop",
        "DB_HOST=127.0.0.1\nDB_PORT={port}",
        "P={port}\nCACHE=redis://127.0.0.1:${{P}}/0",
    ],
)
def test_a_local_service_must_be_listening(repo, workstation, text, is_listening):
    app_line = f"APP_URL=http://localhost:{workstation.allocate_port(is_listening=False)}\n"
    repo.write_files(
        {
            ".env": app_line
            + text.format(secret=SECRET, port=workstation.allocate_port(is_listening=is_listening))
        }
    )

    codes = [finding["code"] for finding in workstation.list_findings()]

    assert codes == ([] if is_listening else ["service.not-listening"])
    assert SECRET not in workstation.output


def test_the_fix_starts_the_compose_service_or_names_its_published_port(repo, workstation):
    workstation.install_program("docker")
    port, other = (
        workstation.allocate_port(is_listening=False),
        workstation.allocate_port(is_listening=False),
    )
    repo.write_files({".env": f"DB_HOST=localhost\nDB_PORT={port}\n"})
    repo.write_files({"compose.yaml": "services: {db: {ports: ['${DB_PORT:-1}:5432']}}"})
    assert workstation.expect_finding("service.not-listening")["fix"]["command"].endswith("db")
    repo.write_files({"compose.yaml": f"services: {{db: {{ports: ['{other}:{port}']}}}}"})

    assert f"on port {other}" in workstation.expect_finding("service.not-listening")["evidence"]


@on_linux
def test_a_port_that_only_the_error_names_is_never_connected_to(workstation):
    open_port, closed = (
        workstation.allocate_port(is_listening=True),
        workstation.allocate_port(is_listening=False),
    )

    assert (
        "process"
        in workstation.expect_finding("service.port-in-use", f"listen EADDRINUSE :::{open_port}")[
            "message"
        ]
    )
    assert (
        str(closed)
        in workstation.expect_finding(
            "service.connection-refused", f"ECONNREFUSED 127.0.0.1:{closed}"
        )["message"]
    )
    workstation.expect_finding("service.ipv6", f"connect ECONNREFUSED ::1:{open_port}")
    workstation.sockets[0].setblocking(False)
    with pytest.raises(BlockingIOError):
        workstation.sockets[0].accept()


@pytest.mark.parametrize(
    ("service", "log", "code"),
    [
        ("image: 'a:${TAG:?}'", None, "settings.compose-variable"),
        ("image: 'a:${TAG}'", None, "settings.compose-variable"),
        ("volumes: ['./nginx.conf:/etc/nginx.conf']", None, "toolchain.path-missing"),
        ("build: ./api", None, "toolchain.path-missing"),
        ("image: [", None, "toolchain.malformed"),
        ("image: a", 'could not translate host name "db"', "service.container-host"),
        (
            "environment: [POSTGRES_PASSWORD=b]",
            "password authentication failed",
            "settings.password-differs",
        ),
        ("environment: [POSTGRES_PASSWORD=a]", "password authentication failed", None),
        ("command: '$${A:?} ${B:-1} ${OPTIONAL}'", None, None),
    ],
)
def test_compose_files(repo, workstation, service, log, code):
    workstation.install_program("docker")
    repo.write_files(
        {"compose.yaml": f"services:\n  db:\n    {service}\n", ".env": "U=postgres://me:a@db/x"}
    )

    assert [finding["code"] for finding in workstation.list_findings(log=log)] == (
        [code] if code else []
    )


@pytest.mark.parametrize(
    ("service", "choice"),
    [("REDIS", "REDIS_ENABLED=false"), ("REDIS", "CACHE_STORE=file"), ("DB", "DB_CLIENT=sqlite3")],
)
def test_an_unselected_service_need_not_be_listening(repo, workstation, service, choice):
    port = workstation.allocate_port(is_listening=False)
    repo.write_files({".env": f"{choice}\n{service}_HOST=localhost\n{service}_PORT={port}\n"})

    assert workstation.list_findings() == []
