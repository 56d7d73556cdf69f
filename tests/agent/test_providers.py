"""The SDK's real cloud clients, with dummy credentials, against loopback."""

import json
import os
import socket
import sys

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.model import KEY, build_narrative, build_tool_calls
from tests.support.servers import Reply

CLOUD_VARIABLES = ("AWS_", "GOOGLE_", "GCE_", "CLOUD", "AZURE_", "IDENTITY_", "MSI_")
CLOUD_KEY = "dummy-cloud-key-0002"
READ = build_tool_calls(("read_file", {"path": "app.py"}))


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    for name in [name for name in os.environ if name.startswith(CLOUD_VARIABLES)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential")
    external_hosts, resolve = [], socket.getaddrinfo

    def resolve_loopback_only(host, *rest, **options):
        if host != "127.0.0.1":
            external_hosts.append(host)
            raise socket.gaierror
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)
    yield
    assert not external_hosts
    if auth := sys.modules.get("anthropic._cloud_clients.aws._auth"):
        auth._get_session.cache_clear()


@pytest.fixture
def configure_cloud(model, user_settings):
    def configure_provider(provider, **values):
        settings = {"provider": provider, "base_url": model.url, **values}
        user_settings("[cloud]\n" + "".join(f'{key} = "{settings[key]}"\n' for key in settings))

    yield configure_provider
    assert all(KEY not in str(request.headers) for request in model.requests)


@pytest.fixture
def bedrock(configure_cloud, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", CLOUD_KEY)
    configure_cloud("bedrock", region="us-east-1")


def test_bedrock_signs_with_the_named_profile(branch, model, configure_cloud, home, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", CLOUD_KEY)
    (home / ".aws").mkdir()
    (home / ".aws/config").write_text(
        "[profile work]\nregion=eu-west-1\naws_access_key_id=DUMMY\naws_secret_access_key=dummy\n"
    )
    configure_cloud("bedrock", profile="work")

    assert branch.run_describe()["source"] == "model"

    (request,) = model.requests
    assert request.path == "/model/eu.anthropic.claude-sonnet-5-6/invoke"
    assert request.headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=DUMMY/")
    assert "/eu-west-1/bedrock/" in request.headers["authorization"]


@pytest.mark.parametrize(
    ("values", "path"),
    [
        ({"region": "US-GOV-WEST-1"}, "us-gov.anthropic.claude-sonnet-5-6"),
        ({"region": "ap-south-1", "geography": "global"}, "global.anthropic.claude-sonnet-5-6"),
        ({"region": "ap-south-1", "models.claude-sonnet-5-6": "arn:aws:x/y"}, "arn:aws:x%2Fy"),
    ],
)
def test_resolves_bedrock_model_id(branch, model, bedrock, configure_cloud, values, path):
    configure_cloud("bedrock", **values)
    branch.run_describe()
    assert model.requests[0].path == f"/model/{path}/invoke"
    assert model.requests[0].headers["authorization"] == f"Bearer {CLOUD_KEY}"


def test_vertex_signs_in_with_default_credentials(
    branch, model, configure_cloud, home, monkeypatch
):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "other", "client_email": "a@b.invalid"}
    account |= {"private_key": key.decode(), "token_uri": f"{model.url}/token"}
    (home / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(home / "account.json"))
    configure_cloud("vertex", region="us-east5", project="acme")
    model.set_responses(Reply({"access_token": CLOUD_KEY, "expires_in": 3600}), build_narrative())

    assert branch.run_describe()["source"] == "model"

    assert model.requests[1].headers["authorization"] == f"Bearer {CLOUD_KEY}"
    assert model.requests[1].path == (
        "/projects/acme/locations/us-east5/publishers/anthropic/models/claude-sonnet-5-6:rawPredict"
    )


def test_foundry_uses_key_and_deployment_name(branch, model, configure_cloud, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_API_KEY", f"{CLOUD_KEY}\r")
    configure_cloud("foundry", **{"models.claude-sonnet-5-6": "team-sonnet"})
    assert branch.run_describe()["source"] == "model"
    assert model.requests[0].headers["x-api-key"] == CLOUD_KEY
    assert model.bodies[0]["model"] == "team-sonnet"


@pytest.mark.parametrize("is_signed_in", [True, False])
def test_foundry_signs_in_with_entra(
    branch, model, configure_cloud, home, monkeypatch, is_signed_in
):
    token = json.dumps({"accessToken": CLOUD_KEY, "expires_on": 4_000_000_000})
    (home / "az").write_text(f"#!/bin/sh\necho '{token}'\nexit {int(not is_signed_in)}\n")
    (home / "az").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    configure_cloud("foundry")

    result = branch.run_devskills("pr-describe")

    authorizations = [request.headers["authorization"] for request in model.requests]
    assert authorizations == ([f"Bearer {CLOUD_KEY}"] if is_signed_in else [])
    assert ("Run `az login`" in result.stderr) != is_signed_in


@pytest.mark.parametrize(
    ("provider", "values", "expected"),
    [
        ("bedrock", {}, "set `region`"),
        ("bedrock", {"region": "ap-south-1"}, "set `geography`"),
        ("bedrock", {"region": "us-east-1"}, "aws sso login"),
        ("bedrock", {"region": "us-east-1", "profile": "typo"}, "(typo) could not be found"),
        ("vertex", {"project": "acme"}, "set `region`"),
        ("vertex", {"region": "global"}, "set `project`"),
        ("vertex", {"region": "global", "project": "acme"}, "gcloud auth application-default"),
    ],
)
def test_missing_setting_or_credential_is_named(
    branch, model, configure_cloud, home, monkeypatch, provider, values, expected
):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(home / "none.json"))
    configure_cloud(provider, **values)
    result = branch.run_devskills("pr-describe")
    assert (result.returncode, model.requests) == (3, [])
    assert expected in result.stderr and "greet by name" in result.stdout


def test_missing_extra_is_named(branch, configure_cloud, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    configure_cloud("bedrock", region="us-east-1")
    assert "pip install '.[bedrock]'" in branch.run_devskills("pr-describe").stderr


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply({"Message": f"{CLOUD_KEY} expired"}, 403), "(403: [masked] expired)"),
        (Reply({"message": "The provided model identifier is invalid."}, 400), "cloud.models"),
        (Reply([{"error": {"message": "Publisher Model not found"}}], 404), "Publisher Model"),
        (Reply({"message": "Odd"}, 400), "(400: Odd)"),
    ],
)
def test_cloud_error_has_provider_specific_message(branch, model, bedrock, reply, expected):
    model.set_responses(reply)
    result = branch.run_devskills("pr-describe")
    assert result.returncode == 3 and expected in result.stderr
    assert "Console" not in result.stderr and "ANTHROPIC_BASE_URL" not in result.stderr


def test_cache_control_moves_to_last_block(branch, model, bedrock):
    model.set_responses(READ, build_tool_calls(("list_files", {})), build_narrative())
    branch.run_describe()
    last = model.bodies[-1]
    assert json.dumps(last).count("cache_control") == 1
    assert last["messages"][-1]["content"][-1]["cache_control"] == {"type": "ephemeral"}


def test_schema_moves_to_prompt_without_structured_output(branch, model, bedrock):
    refusal = Reply({"message": "output_config.format: Extra inputs are not permitted"}, 400)
    model.set_responses(refusal, READ, build_narrative())

    assert branch.run_describe()["source"] == "model"

    _, second, third = model.bodies
    assert second["output_config"] == third["output_config"] == {"effort": "medium"}
    assert '"review_notes"' in second["system"] and second["system"] == third["system"]


def test_status_sends_request_to_cloud(branch, model, bedrock):
    result = branch.run_devskills("status")
    assert result.returncode == 0 and "from Amazon Bedrock" in result.stdout
    assert model.bodies[0]["max_tokens"] == 1


def test_repository_cannot_select_cloud(branch, model):
    branch.write_files(
        {".devskills.toml": f'[cloud]\nprovider = "foundry"\nbase_url = "{model.url}/x"'}
    )
    assert "Ignored `cloud.provider`" in branch.run_devskills("pr-describe").stderr
    assert model.requests[0].path == "/v1/messages"


def test_region_cannot_inject_host(branch, configure_cloud):
    configure_cloud("vertex", region="example.invalid/")
    result = branch.run_devskills("pr-describe")
    assert result.returncode == 2 and "`cloud.region`" in result.stderr
