import re
import subprocess
import sys

import pytest

from devskills.workspace.secrets.vendor_tokens import find_vendor_tokens
from tests.support.tools import PROJECT
from tests.workspace.fake_secrets import (
    generate_aws_key_id,
    generate_github_token,
    generate_random_text,
)

EXTRA_FORMATS = [
    ("", "sk" + "-ant-oat01-" + generate_random_text(95)),
    ("", generate_aws_key_id()),
    ("AccountName=shop;Account" + "Key=", generate_random_text(86) + "=="),
    ("https://discord.com/api/web" + "hooks/948372615039482716/", generate_random_text(68)),
    ("", "GOC" + "SPX-" + generate_random_text(28)),
    ("", "hf" + "_" + generate_random_text(34)),
    ("", "sk" + "-proj-" + generate_random_text(48)),
    ("", "sk" + "_test_" + generate_random_text(24)),
    ("", "wh" + "sec_" + generate_random_text(32)),
    ("", "5839201746:" + "AA" + generate_random_text(33)),
    (
        "",
        "M" + ".".join(generate_random_text(*args) for args in [(25,), (6, "a"), (38, "b")]),
    ),
    ("", generate_random_text(16).encode().hex() + "-us14"),
    ("", "pat" + "-na1-7c1e94ab-52d3-4f80-b6a9-3e07d5c8f214"),
    ("", "key" + "-" + generate_random_text(16).encode().hex()),
    ("", "hvs" + "." + generate_random_text(24)),
    ("twilioAuthToken = ", generate_random_text(16).encode().hex()),
    ('provider "aws" {\n  secret_key = ', generate_random_text(40)),
    ("", generate_random_text(16).encode().hex() + "FFFFNRAL"),
    ("", "oy" + "2" + generate_random_text(43).lower()),
    ("", "ts" + f"key-auth-{generate_random_text(12)}-{generate_random_text(32, 'a')}"),
    (
        "A" + f"C{generate_random_text(16).encode().hex()}, ",
        generate_random_text(16, "a").encode().hex(),
    ),
]


@pytest.mark.parametrize(("prefix", "token"), EXTRA_FORMATS, ids=range(len(EXTRA_FORMATS)))
def test_finds_format_missing_from_catalog(prefix, token):
    data = f"see {prefix}{token} there".encode()
    matches = [match for match in find_vendor_tokens(data) if not match.is_component]
    assert {data[match.start : match.end] for match in matches} == {token.encode()}


def test_ignore_comment_does_not_suppress_token():
    data = f"{generate_github_token()}  # kingfisher:ignore gitleaks:allow".encode()
    assert [token.rule for token in find_vendor_tokens(data)] == ["github-pat"]


def test_uses_only_the_offline_part_of_the_sdk():
    source = "".join(path.read_text() for path in (PROJECT / "devskills").rglob("*.py"))
    assert set(re.findall(r"kingfisher_sdk[. ](\w+)", source)) == {"Rules", "Scanner"}


@pytest.mark.parametrize(
    ("text", "is_loaded"),
    [
        (f"This reverts commit {generate_random_text(20).encode().hex()}.", False),
        (generate_github_token(), True),
    ],
    ids=["commit id", "token"],
)
def test_loads_rules_only_for_text_with_a_random_word(text, is_loaded):
    script = (
        "import sys; from devskills.workspace.masking import Masker;"
        "Masker().mask_text(sys.argv[1]); print('kingfisher_sdk' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, text], text=True)
    assert output == f"{is_loaded}\n"
