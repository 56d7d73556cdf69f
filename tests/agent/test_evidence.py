import pytest

from devskills.agent.evidence import EvidenceVerifier, split_sentences

EVIDENCE = """\
M src/shop/cart.py +3 -1
A tests/test_cart.py +9 -0
fix: totals were off by one cent (#12), see https://example.invalid/spec
+class Cart:
+    def add_item(self, price, maxCount=3):
+parser.add_argument("--dry-run")
A test command: pytest
"""


@pytest.mark.parametrize(
    "claim",
    [
        "Totals are right now, e.g. for read/write carts and/or GitHub's TypeScript users.",
        "`Cart.add_item()` in `src/shop/cart.py:2` takes `maxCount`, and returns `None`.",
        "See cart.py, `./src/shop/` and `tests/*.py`.",
        "Run `pytest tests/test_cart.py -k totals` with `--dry-run`.",
        'The commit says that "Totals were off by one cent".',
        "It follows #12 and https://example.invalid/spec.",
        'A `GET` of http://localhost:8000 sets `MaxCount`, and risks a "thundering herd".',
        "It is O(n log n), as `pytest --help` says.",
        "Run `cargo run -- --dry-run foo.txt` against `example.com`.",
        "Start it with `-DmaxCount=4`.",
        "这个改动修复了add_item的问题。",
        "Rename the files to `.cjs`.",
    ],
)
def test_keeps_claim_supported_by_context(claim):
    assert EvidenceVerifier([EVIDENCE]).filter_claims([claim]) == [claim]


@pytest.mark.parametrize(
    ("claim", "unknown"),
    [
        ("Adds `remove_item`.", "remove_item"),
        ("Adds `Cart.checkout()`.", "Cart.checkout()"),
        ("Changes `src/shop/tax.py`.", "src/shop/tax.py"),
        ("Changes `lib/cart.py`.", "lib/cart.py"),
        ("Changes `art.py`.", "art.py"),
        ("Changes billing.py too.", "billing.py"),
        ("Adds remove_item to the cart.", "remove_item"),
        ("Adds a RetryPolicy.", "RetryPolicy"),
        ("Calls checkout() first.", "checkout("),
        ("Pass `--dry`.", "--dry"),
        ("Run `pytest tests/test_tax.py`.", "pytest tests/test_tax.py"),
        ('It says "totals are doubled".', "totals are doubled"),
        ("Run `make integration`.", "make integration"),
        ("See lib/retry for it.", "lib/retry"),
        ("Changes `src/foo.py`.", "src/foo.py"),
        ("Start it with `-DminCount=4`.", "minCount=4"),
        ("The Dockerfile changed.", "Dockerfile"),
        ("It follows #1.", "#1"),
        ("It follows SHOP-7.", "SHOP-7"),
        ("Read https://example.invalid/other now.", "https://example.invalid/other"),
    ],
)
def test_drops_claim_with_unsupported_name(claim, unknown):
    verifier = EvidenceVerifier([EVIDENCE])
    assert (verifier.filter_claims([claim]), verifier.dropped_claims) == ([], [unknown])


def test_sentences_do_not_split_inside_names_or_abbreviations():
    text = "It edits `a.py`, e.g. `f`. Version 1.2 works!\nDoes it?"
    assert split_sentences(text) == ["It edits `a.py`, e.g. `f`.", "Version 1.2 works!", "Does it?"]
