import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devskills.workspace.masking import MASK, Masker, find_secret_values
from devskills.workspace.root import Workspace
from tests.workspace.fake_secrets import (
    build_key_marker,
    generate_aws_key_id,
    generate_github_token,
    generate_private_key,
    generate_random_text,
)

mask = Masker().mask_text
VALUE = generate_random_text(24)
TOKENS = [
    "sk" + "-ant-api03-" + generate_random_text(93) + "AA",
    "sk" + "-ant-oat01-" + generate_random_text(80),
    "do" + "p_v1_" + generate_random_text(32).encode().hex(),
    "nobody_live_" + generate_random_text(40),
    "sk" + "-" + generate_random_text(48),
    generate_github_token(),
    "github" + "_pat_" + generate_random_text(70),
    "gl" + "pat-" + generate_random_text(20),
    generate_aws_key_id(),
    "AI" + "za" + generate_random_text(35),
    "GOC" + "SPX-" + generate_random_text(28),
    "xo" + "xb-" + generate_random_text(40),
    "hooks.slack" + ".com/services/T0A1B2C3D4E/B0F5G6H7J8K/" + generate_random_text(24),
    "sk" + "_live_" + generate_random_text(24),
    "wh" + "sec_" + generate_random_text(32),
    "npm" + "_" + generate_random_text(36),
    "pypi" + "-AgE" + generate_random_text(60),
    "hf" + "_" + generate_random_text(34),
    "SG" + f".{generate_random_text(22)}.{generate_random_text(43)}",
    ".".join(
        [
            "ey" + "J" + generate_random_text(20),
            "ey" + "J" + generate_random_text(30),
            generate_random_text(43),
        ]
    ),
]


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:7])
def test_masks_vendor_token_in_any_context(token):
    for template in ("{}", "+{}\n", "use('{}')", '"line\\n{}"', "<a>{}</a>", "é ({}), then"):
        assert mask(template.format(token)) == template.format(MASK)


LABELED_TEMPLATES = [
    "DB_PASSWORD=@",
    "export SECRET_KEY_BASE=@",
    "JWT_SECRET_PROD=@",
    "spring.datasource.password=@",
    'api_key: str = "@"',
    '{"clientSecret": "@"}',
    r'"{\"password\":\"@\"}"',
    "  password: @",
    "  password: |\n    @",
    "'token' => '@',",
    'config["SECRET_KEY"] = "@"',
    'let password = String::from("@");',
    "İİ password = '@'",
    'os.getenv("DB_PASSWORD", "@")',
    'config("DB_PASSWORD", default="@")',
    "define('DB_PASSWORD', '@');",
    "process.env.DB_PASSWORD || '@'",
    'ENV.fetch("DB_PASSWORD") { "@" }',
    "${DB_PASSWORD:-@}",
    'source.setPassword("@");',
    '+  - name: DB_PASSWORD\n+    value: "@"',
    '{"name": "DB_PASSWORD", "value": "@"}',
    '<add key="SmtpPassword" value="@" />',
    "<name>db.password</name>\n<value>@</value>",
    'variable "db_password" {\n  type = string\n  default = "@"\n}',
    "<password>@</password>",
    '<string name="api_key">@</string>',
    "CREATE USER shop WITH PASSWORD '@';",
    "create user shop identified by '@';",
    "Server=db;Uid=shop;Pwd=@;Encrypt=true",
    "postgres://app:@\0db/app",
    "app:@\0tcp(db:3306)/app",
    "deploy --user ci --password @ --force",
    "mysql -u root -p@ shop",
    "curl -u ci:@ https://example.invalid",
    "echo @ | docker login --password-stdin",
    'get(url, auth=("ci", "@"))',
    "requirepass @",
    "kind: Secret\nstringData:\n  smtp: @\n",
]


def fill_template(template, value):
    return template.replace("@", value).replace("\0", "@")


@pytest.mark.parametrize("value", [VALUE, "Autumn2031!x", "k3&Vq9#zT4w"])
@pytest.mark.parametrize("template", LABELED_TEMPLATES)
def test_masks_labeled_value(template, value):
    assert mask(fill_template(template, value)) == fill_template(template, MASK)


@pytest.mark.parametrize(
    "template",
    [
        "GET /items?access_token=@&page=2",
        "Authorization: Bearer @",
        "Authorization: Token @",
        "Cookie: theme=dark; sid=@",
        '{"auths": {"registry": {"auth": "@"}}}',
        "MAILGUN_KEY=@",
        "jwt.sign({ id: user.id }, '@')",
        'const signingKey =\n  "@";',
    ],
)
def test_masks_generated_value(template):
    assert mask(fill_template(template, VALUE)) == fill_template(template, MASK)


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("  password: @", "hunter2"),
        ("  POSTGRES_PASSWORD: @", "swordfish"),
        ('passphrase = "@"', "purple otter rides north"),
        ('{"password": "@"}', "two Words 4x"),
        ("Server=db;Password=@;Encrypt=true", "Kx!93 pelican"),
        ("sshpass -p @ scp a b:", "Salmon7river"),
        ('password = "@"', "4-v3ry{Tall}Elk"),
        ("pass: '@'", "oakn odes gzww jolh"),
        ('psk="@"', "forklifts go brrr 24"),
        ("bind_pw = @", "Schn33flocke"),
        ("jarsigner -storepass @ app.apk", "Kiwi4Breakfast"),
        ("zip -P @ a.zip a", "Sc4nR00m!31"),
        ('Session(key_id,\n  "@")', "q7Xk2mPz9Lw4Rv8Tn3Bc6Hy1Df5Gj0Ks/Ua+Ve2N"),
        ('fetch("@")', "hf_" + "qXkmPzLwRvTnBcHyDfGjKsUaVeNoteAbcd"),
        ("DB_PASSWORD=@", "Marmalade77!"),
        ("bindpw = @", "Qu1et;Library"),
        ("  password: @", "velvet otter climbs granite"),
        ('<property name="password" value="@"/>', "CorrectHorseBattery"),
        ('getConnection(\n  url, "hr", "@")', "Wint3r!Harbor"),
        ("NEO4J_AUTH: neo4j/@", "orbit-cactus-204"),
        ("using identity @", "AK" + "IAQUEMOSITAKELOBUN"),
        ("spring.datasource.password=@", "n0rth;Star=19"),
        ("password = @", "purple otter rides north"),
        ("  BROKER_DEFAULT_PASS: @", "red.Fox42"),
        ("- **Password:** `@`", "Red-Fox-42"),
        ('server.login(address, "@")', "qxbc ruvx dtmo"),
        ("BACKUP_PASSPHRASE=@", "purple otter rides north"),
    ],
)
def test_masks_user_chosen_password(template, value):
    assert mask(fill_template(template, value)) == fill_template(template, MASK)


@pytest.mark.parametrize(
    "code",
    [
        "password = request.form['password']",
        "self.token = token",
        "password: password2",
        "fix: wrong password: sign-in shows a hint",
        "Use the --username and --password options instead.",
        "Unexpected token 'export'",
        '{"password": "Mot de passe"}',
        '["password", "username"]',
        'print("password: " + password + "!")',
        'password = password.encode("utf-8")',
        "private_key: Ed25519PrivateKey",
        "  - DB_PASSWORD=\n  - DB_USER=shop2",
        "  password: string",
        "- Password: enforce minimum length",
        'EXPIRED_TOKEN = "AUTH_1003"',
        "Rotate the secret before-2027 too.",
        "    password: HiddenField",
        "password: must be longer",
        "--- PASS: TestParseHTTP2 (0.00s)",
        'PASS = "passed"',
        "password = base64Value",
        '<string name="error_password">Too short</string>',
        'SHEET_ID = "q7Xk2mPz9Lw4Rv8Tn3Bc6Hy1Df5Gj0KsUaVe2N"',
        "password = given or prompted",
        "'password' => 'required|min:8|confirmed'",
        "  existingSecret: shop-postgres-auth",
        "kind: Secret\n---\nkind: ConfigMap\ndata:\n  host: db01.internal\n",
        '"integrity": "sha512-' + generate_random_text(86) + '=="',
        "url.password = this.#internals.password;",
        'token = os.environ["GITHUB_TOKEN"]',
        "token: OAuth2Token",
        "token = oauth2_token",
        "type Password = Uint8Array | string;",
        "lexer::Token::Bracket {",
        "axios.CancelToken = CancelToken$1;",
        "credentials:A?y:void 0",
        "credentials: 'same-origin'",
        'ALLOW_CREDENTIALS = "Access-Control-Allow-Credentials"',
        '"output_token": "DistributionList.NextMarker"',
        'Token: "#cccccc",',
        "credential: 'username' | 'password'",
        "SECRET_KEY: ${SECRET_KEY:?Variable not set}",
        "token: ${{ secrets.GITHUB_TOKEN }}",
        '"jsonwebtoken": "^9.0.2"',
        "PRIVATE_KEY=/run/secrets/signing",
        "redis://user:password@localhost:6379",
        "def network_test_configurationloader():",
        "task-admin-notifications-settings-panel",
        "commit " + "0123456789abcdef" * 4,
        f'if pem.startswith("{build_key_marker("BEGIN")}"):\n    return loadKeyFromPlainText(pem)',
        f'    return something\nFOOTER = "{build_key_marker("END")}"',
    ],
)
def test_ordinary_code_is_unchanged(code):
    assert mask(code) == code


@pytest.mark.parametrize("width", [48, 64, 70, 76])
@pytest.mark.parametrize("form", ["{}\n", "+{}\n", "-{}\n", "    {}\n", "{}\\n"])
def test_private_key_is_masked_line_by_line(width, form):
    lines = generate_private_key(width)
    text = "".join(map(form.format, lines))
    masked = mask(text)
    assert not [line for line in lines[1:-1] if line[:12] in masked]
    assert masked.count("\n") == text.count("\n")


def test_text_starting_inside_private_key_is_masked():
    *body, end = generate_private_key()[3:]
    assert mask("\n".join([*body, end])).split("\n") == [MASK] * len(body) + [end]


@given(
    st.lists(
        st.sampled_from([*TOKENS[:3], *generate_private_key(), "token", "://a:", *"=:'\n @", VALUE])
    )
)
def test_masking_keeps_the_line_count(pieces):
    text = "".join(pieces)
    assert mask(text).count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "unit",
    ["a", " ", "=", "sk-", "eyJ", "://a:", "Bearer ", "token=", "token='", "password=a."],
)
def test_masking_long_line_takes_linear_time(unit):
    # A pattern that is quadratic takes minutes here.
    text = build_key_marker("BEGIN") + unit * (100_000 // len(unit))
    start_time = time.process_time()
    mask(text)
    assert time.process_time() - start_time < 2


def test_finds_secret_values_of_variables():
    secret = {
        "DEPLOY_TOKEN": VALUE,
        "db_password": generate_random_text(9) + "1",
        "MAILGUN_KEY": generate_random_text(30) + "1",
    }
    public = {
        "PASSWORD": "postgres",
        "DB_PASSWORD": "my_project",
        "SORT_KEY": "created_at_descending",
        "APP_CREDENTIALS": "/etc/app/account.json",
        "BUILD": generate_random_text(20),
        "API_TOKEN": None,
    }
    assert list(find_secret_values(secret | public)) == list(secret.values())


def test_known_values_are_masked_in_any_context(repo, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", VALUE)
    repo.write_files({".env.local": f"export SECRET='{VALUE}more'\r\n".encode("utf-16")})
    text = f"{VALUE[:5]}\x1b[0m{VALUE[5:]} and {VALUE}more"
    assert Workspace(repo.path).presentable(text) == f"{MASK} and {MASK}"


def test_masks_password_of_a_command_in_its_output():
    masker = Masker()
    masker.add_credentials(f"deploy --password {VALUE} --host production")
    assert masker.mask_text(f"refused: {VALUE} at production") == f"refused: {MASK} at production"
