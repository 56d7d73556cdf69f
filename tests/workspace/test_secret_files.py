import pytest

from devskills.workspace.secret_files import SecretFiles
from devskills.workspace.secrets.credential_files import Credential, find_credentials
from tests.workspace.fake_secrets import generate_random_text

VALUE = generate_random_text(32)


@pytest.mark.parametrize(
    "path",
    [
        *(".env~", "#.env#", ".#.env", "..env.swp", ".env copy", "prod.env.bak", ".envrc.orig"),
        *("terraform.tfstate.1700000000.backup", "a/server.key.old", "server.pem.20270108"),
        *("secrets copy.yml", "credentials (1).json", "secrets.bak.json", ".secrets.yml.swp"),
        *(".aws/credentials.bak", ".npmrc.~1~", "secrets_BASE_4021.yml", "config/vault.txt~"),
    ],
)
def test_withholds_backup_of_a_secret_file(path):
    assert path in SecretFiles(["config/vault.txt"])


@pytest.mark.parametrize(
    "path", [".env.example~", "id_rsa.pub.bak", "notes.txt~", "old", "2027", "secrets.py.orig"]
)
def test_allows_backup_of_an_ordinary_file(path):
    assert path not in SecretFiles()


@pytest.mark.parametrize(
    ("path", "template", "value"),
    [
        (".env", "PORT=1\nDATABASE_URL=postgres://shop:{}@db/shop\n", VALUE),
        (".env~", "PORT=1\r\nDB_PASSWORD='{}'\r\n", "Autumn2031!"),
        (".npmrc", "fund=false\n//registry.invalid/:_authToken={}\n", VALUE),
        (".env", "PORT=1\nDB_PASSWORD={}\n", "Marmalade77!"),
        ("a.tfstate.backup", '[\n"result": "{}"]', VALUE),
        (".netrc", "machine a.invalid\n login ci password {}\n", VALUE),
        (".pgpass.bak", "# production\ndb:5432:shop:shop:{}\n", VALUE),
        ("config/master.key", "\n{}\n", generate_random_text(16).encode().hex()),
    ],
)
def test_finds_credential_in_a_secret_file(path, template, value):
    assert set(find_credentials(path, template.format(value).encode())) == {Credential(value, 2)}


@pytest.mark.parametrize(
    ("path", "content"),
    [
        (".env", "PORT=8000\nDB_PASSWORD=postgres\nSECRET_KEY=changethis\nJWT_SECRET=\n"),
        (".env", "DATABASE_URL=postgres://app:!ChangeMe!@127.0.0.1/app\nPASSWORD=password123\n"),
        (".env", f"NEXT_PUBLIC_MAPS_API_KEY={VALUE}\nAPI_TOKEN=encrypted:{VALUE}\n"),
        (".npmrc", "//registry.invalid/:_authToken=${NPM_TOKEN}\n"),
        ("secrets.yml", f"password: ENC[AES256_GCM,data:{VALUE}]\n"),
        ("android/debug.keystore", f"\0{VALUE}"),
    ],
)
def test_finds_no_credential_in_defaults_or_encrypted_content(path, content):
    assert list(find_credentials(path, content.encode())) == []
