"""The constructor parameters that dataclasses, attrs and pydantic generate from fields."""

import ast
import re
from collections.abc import Iterator

from devskills.describe.breaking.comparers.python.functions import build_parameter
from devskills.describe.breaking.comparers.python.outline import (
    Function,
    get_decorator_names,
    list_targets,
)
from devskills.describe.breaking.model import Parameter
from devskills.formats.python_source import evaluate_literal, get_dotted_name, get_unqualified_name

_CLASSIC_ATTRS = frozenset({"s", "attrs"})
RECORD_DECORATORS = _CLASSIC_ATTRS | {"dataclass", "define", "frozen", "mutable"}
_FIELD_FACTORIES = ("field", "Field", "ib", "attrib")
_DEFAULTS = {"default", "default_factory", "factory"}
# In pydantic 1, a field that may be `None` needs no default.
_OPTIONAL_ANNOTATION = re.compile(r"\b(?:Optional|None|Any|default\w*)\b")


def is_record(node: ast.ClassDef) -> bool:
    is_tuple = "NamedTuple" in map(get_unqualified_name, node.bases)
    return is_tuple or not RECORD_DECORATORS.isdisjoint(get_decorator_names(node))


def is_frozen(node: ast.ClassDef) -> bool:
    return any(
        get_unqualified_name(decorator) == "frozen" or _read_keywords(decorator).get("frozen")
        for decorator in node.decorator_list
    )


def iter_record_fields(node: ast.ClassDef) -> Iterator[Parameter]:
    decorators = get_decorator_names(node)
    settings = dict(item for call in node.decorator_list for item in _read_keywords(call).items())
    by_keyword = settings.get("kw_only")
    reads_annotations = settings.get("auto_attribs", decorators.isdisjoint(_CLASSIC_ATTRS))
    is_attrs = "dataclass" not in decorators and not decorators.isdisjoint(RECORD_DECORATORS)
    method_decorators = set(map(get_dotted_name, _list_method_decorators(node)))
    for name, annotation, value in _iter_assignments(node):
        if annotation.endswith("KW_ONLY"):
            by_keyword = True
            continue
        is_field = (annotation and reads_annotations) or (is_attrs and _is_field_call(value))
        options = _read_keywords(value)
        if is_field and options.get("init") is not False:
            field = _read_field(name.lstrip("_") if is_attrs else name, value)
            yield field._replace(
                optional=field.optional or f"{name}.default" in method_decorators,
                positional=not options.get("kw_only", by_keyword),
            )


def iter_model_fields(node: ast.ClassDef) -> Iterator[Parameter]:
    """Yield the fields of the pydantic model `node`."""
    for name, annotation, value in _iter_assignments(node):
        if not name.startswith(("_", "model_config")):
            field = _read_field(name, value)
            is_optional = field.optional or bool(_OPTIONAL_ANNOTATION.search(annotation))
            yield field._replace(name=name, optional=is_optional, positional=False)


def has_before_validator(node: ast.ClassDef) -> bool:
    """Return whether the pydantic model `node` has a validator that runs on the raw input."""
    calls = map(_read_keywords, _list_method_decorators(node))
    return any(call.get("pre") or call.get("mode") in ("before", "wrap") for call in calls)


def _list_method_decorators(node: ast.ClassDef) -> list[ast.expr]:
    methods = (child for child in node.body if isinstance(child, Function))
    return [decorator for method in methods for decorator in method.decorator_list]


def _iter_assignments(node: ast.ClassDef) -> Iterator[tuple[str, str, ast.expr | None]]:
    for child in node.body:
        if isinstance(child, ast.Assign | ast.AnnAssign):
            annotation = ast.unparse(child.annotation) if isinstance(child, ast.AnnAssign) else ""
            if "ClassVar" not in annotation:
                for target in list_targets(child):
                    yield get_dotted_name(target), annotation, child.value


def _is_field_call(value: ast.expr | None) -> bool:
    return isinstance(value, ast.Call) and get_unqualified_name(value) in _FIELD_FACTORIES


def _read_field(name: str, value: ast.expr | None) -> Parameter:
    if not (isinstance(value, ast.Call) and _is_field_call(value)):
        return build_parameter(name, value)
    options = _read_keywords(value)
    has_default = options.keys() & _DEFAULTS or any(ast.unparse(arg) != "..." for arg in value.args)
    name = alias if isinstance(alias := options.get("alias"), str) else name
    return Parameter(name, optional=bool(has_default), keyword=True)


def _read_keywords(node: ast.expr | None) -> dict[str | None, object]:
    keywords = node.keywords if isinstance(node, ast.Call) else []
    return {keyword.arg: evaluate_literal(keyword.value) for keyword in keywords}
