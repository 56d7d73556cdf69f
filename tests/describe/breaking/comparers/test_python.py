import pytest

PROJECT = {"pyproject.toml": '[project]\nname = "shop"\n', "src/shop/__init__.py": ""}
INIT, CART, IMPL = "src/shop/__init__.py", "src/shop/cart.py", "src/shop/_impl.py"
DATACLASS = "@dataclass\nclass A:\n x: int\n"
PROPERTY = "class A:\n @property\n def x(self): ...\n"
HOOK = "def __getattr__(name):\n if name == 'old': return 1\n raise AttributeError(name)\n"

BREAKING = [
    ("def fail(): raise TypeError('no')", "", "fail: the function was removed"),
    ("def f(a=None): ...", "def f(b=None, a=None): ...", "f: parameter `a` moved from position 1 to 2"),
    ("def f(a=1, b=2): ...", "def f(c=5, b=2, a=1): ...", "f: parameter `a` moved from position 1 to 3"),
    ("import logging\nclass A(logging.Handler):\n x = 1\n def rotate(self): ...", "import logging\nclass A(logging.Handler):\n x = 1\n", "A.rotate: the method was removed"),
    ("class A(BaseModel):\n x: int\n", "class A(BaseModel):\n x: int\n y: int = Field(..., gt=0)", "A.__init__: required parameter `y` was added"),
    ("class A(BaseModel):\n x: int\n y: int = 1", "class A(BaseModel):\n x: int\n y: int", "A.__init__: parameter `y` is now required"),
    ("@attr.s\nclass A:\n x = attr.ib()\n", "@attr.s\nclass A:\n x = attr.ib()\n _y = attr.ib()", "A.__init__: required parameter `y` was added"),
    ("def f(a, **kw): ...", "def f(b, **kw): ...", "f: parameter `a` was renamed to `b`"),
    ("def f(): ...", "", "f: the function was removed"),
    ("class A:\n def m(self): ...\n def n(self): ...", "", "A: the class was removed"),
    ("def f(a, b=1): ...", "def f(a): ...", "f: parameter `b` was removed"),
    ("def f(a, b, c): ...", "def f(b, c): ...", "f: parameter `a` was removed"),
    ("def f(a): ...", "def f(b): ...", "f: parameter `a` was renamed to `b`"),
    ("def f(a=1): ...", "def f(a): ...", "f: parameter `a` is now required"),
    ("def f(a): ...", "def f(a, *, b): ...", "f: required parameter `b` was added"),
    ("def f(a): ...", "def f(*, a): ...", "f: parameter `a` is now keyword-only"),
    ("def f(a): ...", "def f(a, /): ...", "f: parameter `a` is now positional-only"),
    ("def f(a=1): ...", "def f(b=0, a=1): ...", "f: parameter `a` moved from position 1 to 2"),
    ("def f(a, **more): ...", "def f(a): ...", "f: parameter `**more` was removed"),
    ("def f(): ...", "async def f(): ...", "f: it is now async"),
    ("class A:\n def x(self): ...", PROPERTY, "A.x: it changed from a method to a property"),
    ("class A:\n x = 1", PROPERTY, "A.x: it is now read-only"),
    ("class A(Enum):\n X = 1\n Y = auto()", "class A(Enum):\n X = 1", "A.Y: it was removed"),
    (DATACLASS, DATACLASS + " y: int", "A.__init__: required parameter `y` was added"),
    ("class E(KeyError): ...", "class E(LookupError): ...", "E: it no longer derives from `KeyError`"),
    ("class A(ABC): ...", "class A(ABC):\n @abstractmethod\n def m(self): ...", "A: required method `m` was added"),
    ("class A:\n def __init__(self): self.x = 1", "class A: ...", "A.x: the attribute was removed"),
    (HOOK, "", "old: it was removed"),
    ("def f(**kw): return kw.pop('a', 1)", "def f(b=1): return b", "f: keyword `a` is no longer accepted"),
    ("from other import X  # noqa: F401", "", "X: it was removed"),
    ("_OLD = {'a': 1}\ndef __getattr__(n):\n if n in _OLD: return _OLD[n]\n raise AttributeError", "", "a: it was removed"),
    ("_OLD = 'a'\ndef __getattr__(n):\n if n == _OLD: return 1\n raise AttributeError", "", "a: it was removed"),
    ("_OLD = {'a': 1, 'b': 2}\ndef __getattr__(n):\n if value := _OLD.get(n): return value\n raise AttributeError", "_OLD = {'a': 1}\ndef __getattr__(n):\n if value := _OLD.get(n): return value\n raise AttributeError", "b: it was removed"),
    ("class A:\n def __getattr__(s, n):\n  if n == 'x': return 1\n  raise AttributeError\n def m(s): ...", "class A:\n def __getattr__(s, n):\n  if n == 'x': return 1\n  raise AttributeError\n ", "A.m: the method was removed"),
    ("class A(MutableSet):\n add = clear = discard = pop = 1", "class A(Set):\n add = clear = discard = pop = 1", "A.remove: it was removed"),
    ("@dataclass\nclass A:\n x: int", "@dataclass(frozen=True)\nclass A:\n x: int", "A.x: it is now read-only"),
    ("class A(Protocol):\n def a(s): ...\n ", "class A(Protocol):\n def a(s): ...\n def b(s): ...", "A: required method `b` was added"),
    ("class A:\n x = 1\n def m(s): ...\nA = decorate(A)", "class A:\n x = 1\n \nA = decorate(A)", "A.m: the method was removed"),
    ("class A(Foreign):\n x = 1\n @property\n def p(s): warn('old')", "class A(Foreign):\n x = 1\n", "A.p: the property was removed"),
]  # fmt: skip
COMPATIBLE = [
    ("class A:\n x = 1\n def __getitem__(self, key): raise TypeError('no')", "class A:\n x = 1"),
    ("def f(pad=WIDE, b=2): ...", "def f(width=WIDE, b=2, pad=None): ..."),
    ("def f(pad: int = 3): ...", "def f(width: int = 3, *, pad: int | None = None): ..."),
    ("def f(pad): ...", "def f(width=None, *, pad=UNSET): ..."),
    ("class E(ValueError): ...", "import json\nclass E(json.JSONDecodeError): ..."),
    ("import logging\nclass A(logging.Handler):\n x = 1\n def emit(self, record): ...", "import logging\nclass A(logging.Handler):\n x = 1\n"),
    ("import logging\nclass A(logging.Handler):\n x = 1\n level = 10", "import logging\nclass A(logging.Handler):\n x = 1\n"),
    ("import ast\nclass A(ast.NodeVisitor):\n def visit_If(self, n): ...", "import ast\nclass A(ast.NodeVisitor): ..."),
    ("class A(BaseModel):\n x: int\n", "class A(BaseModel):\n x: int\n y: int = Field(1)\n z: Optional[int]\n _cache: dict"),
    ("class A(BaseModel):\n x: int\n", "class A(BaseModel):\n x: int\n y: int\n @model_validator(mode='before')\n def fill(cls, data): ..."),
    ("@attr.s\nclass A:\n x = attr.ib()\n", "@attr.s\nclass A:\n x = attr.ib()\n y = attr.ib()\n z: int\n @y.default\n def _y(self): ..."),
    ("class A:\n def __init__(self, x): ...", "@define\nclass A:\n _x: int"),
    ("class A:\n def __init__(self): self.run = job.run", "class A:\n def run(self): ..."),
    ("def f(a=1, **kw): ...", "def f(b=1, **kw): b = kw.pop('a', b)"),
    ("def _f(): ...", ""),
    ("import os\nfrom json import loads", ""),
    ("T = TypeVar('T')\nlog = logging.getLogger()", ""),
    ("__all__ = ['f']\ndef f(): ...\ndef g(): ...", "__all__ = ['f']\ndef f(): ..."),
    ("if TYPE_CHECKING:\n class P(Protocol): ...", ""),
    ("if __name__ == '__main__':\n demo = 1", ""),
    ("def f(a): ...", "def f(a, b=1, *, c=2): ..."),
    ("def f(a, /): ...", "def f(b, /): ..."),
    ("def f(a, b=1): ...", "def f(*args, **kwargs): ..."),
    ("def f(**kwargs): ...", "def f(*, a=1, b=2): ..."),
    ("def f(a): ...", "@renamed(a='b')\ndef f(b): ..."),
    ("def f(a): ...", "def g(a): ...\nf = g"),
    ("def f(a): ...", "@overload\ndef f(a: int, b: int): ...\ndef f(a, b=0): ..."),
    ("def old(): ...", HOOK),
    ("class A:\n def m(self): ...", "class _B:\n def m(self): ...\nclass A(_B): ..."),
    ("class A(dict):\n def keys(self): ...", "class A(dict): ..."),
    ("class A(lib.Base):\n def run(self): ...", "class A(lib.Base): ..."),
    ("class A:\n def __repr__(self): ...", "class A: ..."),
    ("class A:\n def __exit__(self, a, b, c): ...", "class A:\n def __exit__(self, x, y, z): ..."),
    ("class A:\n def __init__(self): self.x = 1", "class A:\n x: int"),
    ("class A:\n def __init__(self, x): self.x = x", DATACLASS),
    (DATACLASS, DATACLASS + " y: list = field(default_factory=list)"),
    ("class A:\n def m(self): raise NotImplementedError", "class A:\n @abstractmethod\n def m(self): ..."),
    ("from other import X", ""),
    ("from typing import Any  # noqa: F401", ""),
    ("def f(**kw): return kw.pop('a', 1)", "def f(a=1): return a"),
    ("class A(Mapping): ...", "class A(dict): ..."),
    ("class A:\n def __getattr__(s, n):\n  if n == 'x': return 1\n  return getattr(s._inner, n)\n def m(s): ...", "class A:\n def __getattr__(s, n):\n  if n == 'x': return 1\n  return getattr(s._inner, n)\n "),
    ("class A(asyncio.Protocol):\n def a(s): s.close()\n ", "class A(asyncio.Protocol):\n def a(s): s.close()\n def b(s): ..."),
]  # fmt: skip


@pytest.mark.parametrize(("old", "new", "expected"), BREAKING)
def test_an_incompatible_declaration_is_a_break(format_breaks, old, new, expected):
    assert format_breaks({**PROJECT, CART: old}, {CART: new}) == f"shop.cart.{expected}"


@pytest.mark.parametrize(("old", "new"), COMPATIBLE)
def test_a_compatible_declaration_is_not_a_break(format_breaks, old, new):
    assert format_breaks({**PROJECT, CART: old}, {CART: new}) == ""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("def f(a=1): ...", "def f(a=2): ...", "the default of `a` changed from `1` to `2`"),
        ("def f(a: str | bytes): ...", "def f(a: str): ...", "no longer accepts `bytes`"),
        ("def f(*, a=1, **kw): ...", "def f(**kw): ...", "parameter `a` was removed"),
    ],
)
def test_an_unproven_change_is_a_note(compare_trees, old, new, expected):
    report = compare_trees({**PROJECT, CART: old}, {CART: new})

    assert not report.breaks
    assert [expected in note.text for note in report.notes] == [True]


@pytest.mark.parametrize("export", ["from ._impl import f", "from shop._impl import *"])
def test_re_exports_of_a_private_module_are_compared(format_breaks, export):
    before = {**PROJECT, INIT: export, IMPL: "__all__ = ['f']\ndef f(a): ...\ndef g(): ..."}

    break_lines = format_breaks(before, {IMPL: "__all__ = ['f']\ndef f(): ..."})

    assert break_lines == "shop.f: parameter `a` was removed"


def test_the_private_base_of_a_public_subclass_is_compared(format_breaks):
    subclass = "from ._impl import Base\nclass Cart(Base): ..."
    before = {**PROJECT, CART: subclass, IMPL: "class Base:\n def add(self): ..."}

    assert (
        format_breaks(before, {IMPL: "class Base: ..."})
        == "shop.cart.Cart.add: the method was removed"
    )


def test_a_symbol_is_reported_once_under_its_shortest_name(format_breaks):
    before = {**PROJECT, INIT: "from .cart import f", CART: "def f(): ..."}

    assert format_breaks(before, {INIT: "", CART: ""}) == "shop.f: the function was removed"


def test_a_removed_package_is_reported_once(format_breaks):
    files = {"src/shop/pay/__init__.py": "", "src/shop/pay/card.py": "def charge(): ..."}

    assert (
        format_breaks({**PROJECT, **files}, dict.fromkeys(files))
        == "shop.pay: the module was removed"
    )


def test_moving_to_the_src_layout_is_compatible(format_breaks):
    before = {"pyproject.toml": PROJECT["pyproject.toml"], "shop/__init__.py": "def f(): ..."}

    assert format_breaks(before, {"shop/__init__.py": None, INIT: "def f(): ..."}) == ""


@pytest.mark.parametrize(
    ("changes", "migration"),
    [
        ({CART: "def total_price(items): ...", INIT: ""}, "Use `total_price` instead."),
        ({CART: "", INIT: "", "src/shop/sums.py": "def total(items): ..."}, "Use `shop.sums.total` instead."),
        ({INIT: ""}, "Use `shop.cart.total` instead."),
    ],
)  # fmt: skip
def test_the_migration_names_the_new_location_of_a_symbol(compare_trees, changes, migration):
    before = {**PROJECT, INIT: "from .cart import total", CART: "def total(items): ..."}

    assert [break_.migration for break_ in compare_trees(before, changes).breaks] == [migration]


def test_only_the_outermost_new_symbol_is_an_addition(compare_trees):
    report = compare_trees(
        {**PROJECT, CART: ""}, {CART: "class Cart:\n def add(self): ...\n_x = 1"}
    )

    assert [(new.subject, new.kind) for new in report.additions] == [("shop.cart.Cart", "class")]


@pytest.mark.parametrize(
    ("path", "is_public"),
    [
        ("src/shop/test.py", True),
        ("src/shop/tests/helpers.py", False),
        ("src/shop/internal/disk.py", False),
        ("devserver/__init__.py", False),
        ("scripts/release.py", False),
    ],
)
def test_only_distributed_modules_are_public(format_breaks, path, is_public):
    assert bool(format_breaks({**PROJECT, path: "def f(): ..."}, {path: ""})) is is_public


def test_the_version_of_a_package_is_public(format_breaks):
    break_lines = format_breaks({**PROJECT, INIT: "__version__ = '1'"}, {INIT: ""})

    assert break_lines == "shop.__version__: it was removed"


@pytest.mark.parametrize(
    ("old", "expected"),
    [
        ("from markup import escape", "shop.escape: it was removed"),
        ("from markup import escape\n_TITLE = escape('a')", ""),
        ("from typing import Any", ""),
    ],
)
def test_an_unused_import_of_a_package_is_a_re_export(format_breaks, old, expected):
    init_path = "src/shop/__init__.py"

    assert format_breaks({**PROJECT, init_path: old}, {init_path: ""}) == expected


@pytest.mark.parametrize(
    ("page", "text", "is_public"),
    [
        ("docs/api.rst", ".. automodule:: shop.cart\n.. autofunction:: f", True),
        ("docs/reference/cart.md", "::: shop.cart.f", True),
        ("docs/api.rst", ".. module:: shop.pay\n.. autofunction:: f", False),
        ("docs/internals.rst", ".. autofunction:: shop.cart.f", False),
    ],
)
def test_a_documented_name_is_public_without_an_entry_in_all(format_breaks, page, text, is_public):
    before = {**PROJECT, page: text, CART: "__all__ = []\ndef f(): ..."}

    assert bool(format_breaks(before, {CART: "__all__ = []"})) is is_public
