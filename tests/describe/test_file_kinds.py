import tomllib
from importlib.resources import files

import pytest

from devskills.describe.file_kinds import FileKind, classify_file


def test_rules_file_has_one_rule_per_kind_and_only_known_keys():
    rules = tomllib.loads((files("devskills.describe") / "file_kinds.toml").read_text("utf-8"))

    assert sorted(rules) == sorted(FileKind)
    assert all(rule and rule.keys() <= {"directories", "names"} for rule in rules.values())


@pytest.mark.parametrize("package", ["example", "samples", "demo", "docs", "test", "vendor", "ci"])
@pytest.mark.parametrize(
    "template",
    [
        "src/main/java/com/{}/shop/Cart.java",
        "app/src/debug/java/{}/Cart.kt",
        "shared/src/commonMain/kotlin/de/acme/{}/Cart.kt",
        "core/src/main/scala-2.13/{}/Cart.scala",
        "src/shop/{}/Main.java",
        "java/com/acme/{}/Cart.java",
        "app/org/{}/Cart.scala",
    ],
)
def test_a_jvm_package_name_does_not_change_the_kind(template, package):
    assert classify_file(template.format(package)) == "source"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("src/main/groovy/org/demo/Cart.groovy", "source"),
        ("src/main/java/com/example/signing.pem", "config"),
        ("src/main/resources/io/acme/demo/signing.pem", "config"),
        ("src/sample/Main.java", "source"),
        ("src/com/acme/sample/signing.pem", "config"),
        ("src/test/java/com/example/CartTest.java", "test"),
        ("src/test/resources/com/example/server.key", "test"),
        ("src/test/com/example/CartTest.java", "test"),
        ("app/src/androidTest/java/com/example/CartTest.kt", "test"),
        ("src/testFixtures/kotlin/com/example/Carts.kt", "test"),
        ("src/it/scala/example/CartSpec.scala", "test"),
        ("javatests/com/example/CartTest.java", "test"),
        ("src/latest/java/com/example/Cart.java", "source"),
        ("examples/shop/src/main/java/com/acme/Cart.java", "example"),
        ("examples/java/Cart.java", "example"),
        ("src/main/java/db/migration/V2__Carts.java", "migration"),
        ("src/main/resources/static/vendor/chart.js", "vendored"),
        ("src/net/http/testdata/server.key", "test"),
        ("org/tests/views.py", "test"),
    ],
)
def test_directories_outside_the_package_decide_the_kind(path, expected):
    assert classify_file(path) == expected
