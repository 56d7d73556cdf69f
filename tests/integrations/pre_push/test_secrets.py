import base64
import hashlib
import json

import pytest

from devskills.integrations.pre_push.secrets import TokenScanner, find_secrets
from tests.workspace.fake_secrets import (
    build_key_marker,
    generate_aws_key_id,
    generate_github_token,
    generate_private_key,
    generate_random_text,
)

GENERATORS = {
    "anthropic-api-key": lambda seed: "sk-" + "ant-api03-" + generate_random_text(93, seed) + "AA",
    "github-pat": lambda seed: "gh" + "p_" + generate_random_text(36, seed),
    "gitlab-pat": lambda seed: "gl" + "pat-" + generate_random_text(20, seed),
    "aws-access-key": generate_aws_key_id,
    "slack-bot-token": lambda seed: (
        "xo" + "xb-2048571936-5019283746501-" + generate_random_text(24, seed)
    ),
    "stripe-access-token": lambda seed: "sk" + "_live_" + generate_random_text(24, seed),
    "npmjsaccesstoken": lambda seed: "np" + "m_" + generate_random_text(36, seed),
    "private key": lambda seed: (
        f"{build_key_marker('BEGIN')}\n{generate_random_text(64, seed)}\n{build_key_marker('END')}"
    ),
}
HEX_VALUE = hashlib.shake_128(b"").hexdigest(16)
BECH32_VALUE = "".join(
    "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L"[byte % 32] for byte in generate_random_text(58).encode()
)
KEY = "\n".join(generate_private_key())


def find_kinds(text):
    return [secret.kind for secret in find_secrets(TokenScanner(), text.encode())]


@pytest.mark.parametrize("kind", GENERATORS)
def test_random_secrets_are_not_classified_as_placeholders(kind):
    match_count = sum(
        find_kinds(f"key = {GENERATORS[kind](str(seed))}\n") == [kind] for seed in range(500)
    )
    assert match_count >= 499


@pytest.mark.parametrize(
    "template",
    [
        '"{}"',
        "https://x:{}@example.invalid",
        "a\\n{}",
        "q%3D{}",
        "TOKEN_{}",
        "é{}é",
        "\x1b[32m{}\x1b[0m",
        "\0\1{}\0",
    ],
)
def test_a_token_is_found_in_any_context(template):
    assert find_kinds(template.format(generate_github_token())) == ["github-pat"]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"private_key": KEY}),
        f"tls.key: {base64.b64encode(KEY.encode()).decode()}\n",
        KEY.replace("\n", "\r\n"),
        KEY.replace("\n", "\n    "),
        KEY.replace("\n", '\\n" +\n  "'),
        KEY.replace("\n", " "),
    ],
)
def test_a_private_key_is_found_in_any_format(text):
    assert find_kinds(text) == ["private key"]


@pytest.mark.parametrize(
    "text",
    [
        "AKIAIOSFODNN7EXAMPLE",
        "AKIAABCDEFGHIJKLMNOP",
        "AKIA1234567890123456",
        f"https://b.example.invalid/f?X-Amz-Credential={generate_aws_key_id()}%2F2026",
        f"data:image/png;base64,iVBOR{generate_aws_key_id()}/w0KG",
        "ghp_16C7e42F292c6912E7710c838347Ae178B4a",
        "ghp_" + "x" * 36,
        "ghp_" + "a1B2" * 9,
        "ghp_abcdefghijklmnopqrstuvwxyz0123456789",
        "ghp_aBcDeFgHiJkLmNoPqRsTuVwXyZ1234567890",
        "ghp_a1b2c3d4e5f6g7h8i9j0k1l2m3n4o5p6q7r8",
        "ghp_ReplaceThisWithThePersonalAccessToken",
        "sk-ant-api03-put-the-real-one-right-here",
        "sk-proj-YOUR_OPENAI_API_KEY_GOES_HERE",
        "xoxb-not-a-real-token-this-will-not-work",
        "xoxb-1234567890-1234567890123-AbCdEfGhIjKlMnOpQrStUvWx",
        "sk_test_" + generate_random_text(24),
        "task-" + generate_random_text(40),
        f'firebase.initializeApp({{apiKey: "AI{"za"}{generate_random_text(35)}"}})',
        f"eyJ{generate_random_text(20)}.eyJ{generate_random_text(30, 'a')}."
        + generate_random_text(43, "b"),
        f'password = "{generate_random_text(20)}"',
        f"{build_key_marker('BEGIN')}\n<your key>\n{build_key_marker('END')}",
        f"{build_key_marker('BEGIN')}\n{generate_random_text(64)}\n...\n{build_key_marker('END')}",
        f"{build_key_marker('BEGIN')}\n{'X' * 64}\n{build_key_marker('END')}",
        f'if line == "{build_key_marker("BEGIN")}":\n    return "{generate_random_text(64)}"\n',
        KEY.replace("RSA", "ENCRYPTED"),
        KEY.replace("\n", "\n * "),
    ],
)
def test_examples_placeholders_and_ambiguous_kinds_pass(text):
    assert find_kinds(text) == []


@pytest.mark.parametrize(
    ("path", "is_reportable"),
    [
        *((path, True) for path in ("id_rsa", "deploy/latest.pem", "key.txt", "docs/server.key")),
        *((path, False) for path in ("tests/a.key", "fixtures/a.pem", "docs/use.rst", "README.md")),
    ],
)
def test_only_a_private_key_is_exempted_by_its_path(path, is_reportable):
    key, token = find_secrets(TokenScanner(), f"{KEY}\n{generate_github_token()}".encode())
    assert (key.is_reportable(path), token.is_reportable(path)) == (is_reportable, True)


def build_jwt(**claims):
    parts = ({"alg": "HS256", "typ": "JWT"}, claims)
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts)
    return ".".join([*(part.rstrip("=") for part in encoded), generate_random_text(43)])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"datadog:\n  site: eu\n  apiKey: {HEX_VALUE}\n", ["datadog-api-key"]),
        (f"search:\n  site: eu\n  apiKey: {HEX_VALUE}\n", []),
        (f"image: datadog/agent\nenvironment:\n- DD_API_KEY={HEX_VALUE}", ["datadog-api-key"]),
        (f"new Datadog('{HEX_VALUE}')", ["datadog-api-key"]),
        (build_jwt(iss="supabase", role="service_role"), ["jwt"]),
        (build_jwt(iss="supabase", role="anon"), []),
        (f"<sonar.login>sqp_{HEX_VALUE}4f9a01c7</sonar.login>", ["sonar-api-token"]),
        (f'post(url, auth=("api", "key-{HEX_VALUE}"))', ["mailgun-api-key"]),
        (f"Bearer {generate_random_text(40)}' https://api.cloudflare.com/", ["cloudflareapitoken"]),
        (f"NOBODY_API_KEY=nobody_live_{generate_random_text(40)}", ["API token"]),
        (f"NOBODY_API_KEY=pk_live_{generate_random_text(40)}", []),
        ("AGE-SECRET" + "-KEY-1" + BECH32_VALUE, ["age-secret-key"]),
    ],
    ids=range(12),
)
def test_decides_by_context_for_a_token_with_no_prefix(text, expected):
    assert find_kinds(text) == expected


def test_finds_token_in_every_version_of_a_file():
    scanner, lines = TokenScanner(), [f"line {number}" for number in range(100)]
    versions = (
        lines,
        [*lines, generate_github_token()],
        ["added", *lines, generate_github_token()],
        lines,
    )
    results = [find_secrets(scanner, "\n".join(version).encode()) for version in versions]
    assert [[secret.line for secret in secrets] for secrets in results] == [[], [101], [102], []]
