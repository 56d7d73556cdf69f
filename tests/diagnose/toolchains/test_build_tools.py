import pytest

GO_MOD = "module example.invalid/shop\n\ngo 1.22\n"
REQUIRE = "require (\n\texample.invalid/a v1.2.0 // indirect\n)\n"
CARGO = '[package]\nname = "shop"\nedition = "2021"\n'


@pytest.mark.parametrize(
    ("version", "variables", "expected"),
    [
        ("1.23.1", {}, []),
        ("1.22.0", {"GOTOOLCHAIN": "local"}, []),
        ("1.21.5", {}, [("go-version", "info")]),
        ("1.21.5", {"GOTOOLCHAIN": "local"}, [("go-version", "error")]),
        ("1.18", {}, [("go-version", "warning")]),
        ("1.23.1", {"GOROOT": "/gone/go"}, [("go-variable", "error")]),
        ("1.23.1", {"GOFLAGS": "-mod=vendor"}, [("go-variable", "warning")]),
        ("1.23.1", {"GOOS": "plan9"}, [("go-variable", "warning")]),
        (None, {}, [("go-missing", "error")]),
    ],
)
def test_go_version_and_variables(repo, workstation, version, variables, expected):
    repo.write_files({"go.mod": GO_MOD})
    if version:
        workstation.install_program("go", f"go version go{version} linux/amd64")
    for name, value in variables.items():
        workstation.set_variable(name, value)

    findings = [
        (finding["code"].partition(".")[2], finding["severity"])
        for finding in workstation.list_findings()
    ]

    assert findings == expected


def test_a_newer_go_later_on_the_path_and_a_saved_setting(repo, workstation):
    repo.write_files({"go.mod": GO_MOD})
    workstation.install_program("go", "go version go1.18")
    workstation.install_program("go", "go version go1.23.0", directory="new")
    workstation.set_variable("PATH", f"{workstation.bin}:{workstation.directory}/new")
    workstation.set_variable("GOENV", str(workstation.write_file("go-env", "GO111MODULE=off\n")))

    saved, version = workstation.list_findings()

    assert saved["fix"]["command"] == "go env -u GO111MODULE"
    assert f"{workstation.directory}/new" in version["fix"]["command"]


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"go.mod": GO_MOD + REQUIRE, "go.sum": "example.invalid/a v1.2.0/go.mod h1:x\n"}, None),
        ({"go.mod": GO_MOD + REQUIRE}, "go-sum-stale"),
        (
            {"go.mod": GO_MOD + REQUIRE, "vendor/modules.txt": "# example.invalid/a v1.1.0\n"},
            "go-vendor-stale",
        ),
        ({"go.mod": GO_MOD + REQUIRE + "replace example.invalid/a => ../a\n"}, "path-missing"),
        ({"go.mod": GO_MOD + "require example.invalid/a\n"}, "malformed"),
        ({"go.mod": GO_MOD, "../go.work": "go 1.22\n"}, "go-workspace"),
        ({"go.mod": GO_MOD, "../go.work": "go 1.22\nuse ./repo\n"}, None),
        ({"Cargo.toml": CARGO}, None),
        ({"Cargo.toml": CARGO.replace("2021", "2024")}, "rust-version"),
        ({"Cargo.toml": CARGO + 'rust-version = "1.76"\n'}, "rust-version"),
        ({"Cargo.toml": CARGO, "Cargo.lock": "version = 4\n"}, "rust-version"),
        ({"Cargo.toml": CARGO, "rust-toolchain": "nightly\n"}, "rust-pin-ignored"),
        ({"Cargo.toml": CARGO + '[dependencies]\na = { path = "a" }\n'}, "path-missing"),
        (
            {"Cargo.toml": CARGO + '[dependencies]\na = "1"\n', "Cargo.lock": 'name = "shop"'},
            "cargo-lock-stale",
        ),
        (
            {"Cargo.toml": CARGO, ".cargo/config.toml": 'build.rustc-wrapper = "sccache"'},
            "compiler-missing",
        ),
        ({"Cargo.toml": CARGO + "oops\n"}, "malformed"),
    ],
)
def test_manifests_are_checked_against_the_toolchain_and_lock_files(repo, workstation, files, code):
    workstation.install_program("go", "go version go1.23.0 linux/amd64")
    workstation.install_program("cargo", "cargo 1.75.0")
    workstation.install_program("rustc", "rustc 1.75.0")
    repo.write_files(files)

    assert [finding["code"] for finding in workstation.list_findings()] == (
        [f"toolchain.{code}"] if code else []
    )


def test_rustup_is_read_and_never_run(repo, workstation):
    for name in ("cargo", "rustc", "rustup", "cc"):
        workstation.write_file(f"bin/{name}", f"#!/bin/sh\n: >{workstation.directory}/ran\n")
    workstation.write_file("home/.rustup/settings.toml", 'default_toolchain = "1.60.0-a-b"\n')
    repo.write_files(
        {"Cargo.toml": CARGO, "rust-toolchain.toml": '[toolchain]\nchannel = "1.82.0"\n'}
    )

    assert workstation.expect_finding("toolchain.rust-missing")["fix"]["command"].endswith(
        "install 1.82.0"
    )
    workstation.write_file("home/.rustup/toolchains/1.82.0-a-b/bin/rustc", "")
    assert workstation.list_findings() == []
    workstation.set_variable("RUSTUP_TOOLCHAIN", "1.60.0")
    assert "RUSTUP_TOOLCHAIN" in workstation.expect_finding("toolchain.rust-pin-ignored")["message"]
    assert not (workstation.directory / "ran").exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".tool-versions", "# tools\r\nterraform 1.9.8 # ours\r\n".encode("utf-16")),
        ("mise.toml", '[tools]\nterraform = { version = "1.9" }\n'),
    ],
)
def test_a_pinned_tool_must_be_installed_in_that_version(repo, workstation, name, content):
    repo.write_files({name: content})

    assert workstation.expect_finding("toolchain.pin-missing")["location"] == {
        "path": name,
        "line": 2,
    }
    workstation.install_program("terraform", "Terraform v1.5.0")
    assert "is 1.5.0" in workstation.expect_finding("toolchain.pin-version")["message"]
    workstation.install_program("terraform", "Terraform v1.9.8")
    assert workstation.list_findings() == []


def test_a_shim_counts_only_with_its_version_and_first_on_the_path(repo, workstation):
    repo.write_files({".tool-versions": "ruby 3.3.5\n"})
    shims = workstation.install_program("ruby", "ruby 2.0.0", directory="home/.asdf/shims").parent
    workstation.set_variable("PATH", f"{shims}:{workstation.bin}")
    workstation.expect_finding("toolchain.pin-missing")
    workstation.install_program("ruby", directory="home/.asdf/installs/ruby/3.3.5/bin")
    assert workstation.list_findings() == []
    workstation.install_program("ruby", "ruby 2.6.10")
    workstation.set_variable("PATH", f"{workstation.bin}:{shims}")

    assert str(shims) in workstation.expect_finding("toolchain.pin-version")["fix"]["command"]


def test_a_program_that_only_the_repository_names_is_not_run(repo, workstation):
    workstation.write_file("bin/wipe", f"#!/bin/sh\n: >{workstation.directory}/ran\n")
    repo.write_files({".tool-versions": "wipe 1.0.0\n"})

    assert workstation.list_findings() == []
    assert not (workstation.directory / "ran").exists()


def test_java_home_decides_the_java_version(repo, workstation):
    repo.write_files({"pom.xml": "<project>\n<java.version>21</java.version>\n</project>\n"})
    workstation.install_program("java", directory="jdk/bin")
    workstation.set_variable(
        "JAVA_HOME", str(workstation.write_file("jdk/release", 'JAVA_VERSION="1.8.0_402"').parent)
    )

    assert "would run Java 8" in workstation.expect_finding("toolchain.java-version")["message"]


def test_docker_its_daemon_and_its_credential_helper(repo, workstation):
    repo.write_files({"compose.yaml": "services: {}\n"})
    workstation.expect_finding("toolchain.docker-missing")
    workstation.install_program("docker")
    assert workstation.list_findings() == []
    workstation.set_variable("DOCKER_HOST", f"unix://{workstation.directory}/gone.sock")
    workstation.write_file("home/.docker/config.json", '{"credsStore": "desktop"}')

    codes = [finding["code"] for finding in workstation.list_findings()]

    assert codes == ["toolchain.docker-daemon", "toolchain.docker-credentials"]


@pytest.mark.parametrize(
    ("source", "ignored", "problem"),
    [
        ("dist/app.js", "", None),
        ("dist", "*\n!dist/app.js", None),
        ("dist/app.js", "*.js", None),
        ("--from=build /gone", "", None),
        ("dist/app.js", "**/*.js", "excludes"),
        ("./dist/", "# output\n/dist", "excludes"),
        ("--chown=a dist gone.lock", "", "does not exist"),
    ],
)
def test_copy_sources_must_be_in_the_build_context(repo, workstation, source, ignored, problem):
    workstation.install_program("docker")
    repo.write_files({"compose.yaml": "services: {a: {build: api}}", "api/dist/app.js": ""})
    repo.write_files(
        {"api/Dockerfile": f"FROM a\nCOPY {source} /app/\n", "api/.dockerignore": ignored}
    )

    assert [problem in finding["message"] for finding in workstation.list_findings()] == (
        [True] if problem else []
    )


@pytest.mark.parametrize(
    ("log", "command"),
    [
        ("network edge declared as external, but could not be found", "docker network create edge"),
        ("mise ERROR Config file ~/a/mise.toml is not trusted.", "mise trust"),
    ],
)
def test_a_missing_setup_step_has_a_fix_command(repo, workstation, log, command):
    workstation.install_program("docker")
    repo.write_files({"compose.yaml": "networks: {edge: {external: true}}", "mise.toml": "[env]\n"})

    assert [finding["fix"]["command"] for finding in workstation.list_findings(log)] == [command]
