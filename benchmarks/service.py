"""A loopback service of records with its OpenAPI document, and a few drifts between the two."""

import itertools
import random
import time
from urllib.parse import parse_qsl, urlsplit

import jsonschema_rs

from tests.support.servers import Handler, Reply, Request, Server

TOKEN = "loopback-token-0001"
EXPECTED_DRIFTS = ("api.body-type", "api.field-missing", "api.auth-not-enforced")
"""Only the first collection has these drifts."""
_COLLECTIONS, _MAX_LIMIT = 4, 50
_FIELDS = {
    "email": ({"type": "string", "format": "email"}, "ann@example.com"),
    "state": ({"type": "string", "enum": ["new", "paid", "sent"]}, "paid"),
    "note": ({"type": "string", "maxLength": 200}, "By the door"),
    "is_gift": ({"type": "boolean"}, False),
    "price": ({"type": "number", "minimum": 0}, 9.5),
    "labels": ({"type": "array", "items": {"type": "string"}, "maxItems": 5}, ["red"]),
}
_REQUIRED = {
    "name": ({"type": "string", "minLength": 1, "maxLength": 40}, "Lamp"),
    "count": ({"type": "integer", "minimum": 1, "maximum": 99}, 3),
}


class Service(Server):
    def __init__(self, scale: float, latency: float) -> None:
        super().__init__()
        self.RequestHandlerClass = _Handler
        rng, self._latency = random.Random(1), latency
        self._fields = {
            f"shelf{n}-items": _REQUIRED | dict(rng.sample(list(_FIELDS.items()), 4))
            for n in range(max(round(_COLLECTIONS * scale), 2))
        }
        self._validators = {
            name: jsonschema_rs.validator_for(_build_schema(fields), validate_formats=True)
            for name, fields in self._fields.items()
        }
        self.reset_records()

    def reset_records(self) -> None:
        self._ids = itertools.count(100)
        self._records = {
            name: {str(n): {"id": n, **_build_example(fields)} for n in range(1, 11)}
            for name, fields in self._fields.items()
        }

    def build_document(self) -> dict:
        paths, schemas = {}, {}
        for name, fields in self._fields.items():
            paths |= _build_paths(name, fields)
            schemas[name] = _build_schema(fields, id={"type": "integer"})
        bearer = {"bearer": {"type": "http", "scheme": "bearer"}}
        return {
            "openapi": "3.1.0",
            "info": {"title": "Shelves", "version": "1"},
            "security": [{"bearer": []}],
            "paths": paths,
            "components": {"schemas": schemas, "securitySchemes": bearer},
        }

    def build_reply(self, request: Request) -> Reply:
        time.sleep(self._latency)
        url = urlsplit(request.path)
        name, _, key = url.path[1:].partition("/")
        if name not in self._records:
            return _build_error(404)
        allowed = ("GET", "PUT", "DELETE") if key else ("GET", "POST")
        if request.method not in allowed:
            return _build_error(405, allow=", ".join(allowed))
        drifts = name == "shelf0-items" and request.method == "GET"
        if request.headers.get("authorization") != f"Bearer {TOKEN}" and not (drifts and key):
            return _build_error(401)
        records = self._records[name]
        if key and key not in records:
            return _build_error(404)
        if request.method == "DELETE":
            del records[key]
            return Reply(b"", 204)
        if request.method != "GET":
            return self._store_record(name, key, request)
        if key:
            return Reply({k: v for k, v in records[key].items() if not (drifts and k == "name")})
        limit = dict(parse_qsl(url.query, keep_blank_values=True)).get("limit", "20")
        if not (limit.isdecimal() and 1 <= int(limit) <= _MAX_LIMIT):
            return _build_error(400)
        page = list(records.values())[: int(limit)]
        return Reply(
            [record | {"count": str(record["count"])} if drifts else record for record in page]
        )

    def _store_record(self, name: str, key: str, request: Request) -> Reply:
        try:
            self._validators[name].validate(request.json)
        except ValueError:
            return _build_error(400)
        record = {**request.json, "id": int(key or next(self._ids))}
        self._records[name][str(record["id"])] = record
        return Reply(record, 200 if key else 201)


class _Handler(Handler):
    """Supports keep-alive, like a real service, and the TRACE and QUERY methods."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    do_TRACE = do_QUERY = Handler.handle_request


def _build_error(status: int, **headers: str) -> Reply:
    return Reply({"error": "Refused."}, status, headers)


def _build_example(fields: dict) -> dict:
    return {name: value for name, (_, value) in fields.items()}


def _build_schema(fields: dict, **generated: dict) -> dict:
    return {
        "type": "object",
        "required": [*generated, *_REQUIRED],
        "properties": generated | {name: schema for name, (schema, _) in fields.items()},
        "additionalProperties": False,
    }


def _build_paths(name: str, fields: dict) -> dict:
    def build_content(schema: dict, **more: object) -> dict:
        return {"content": {"application/json": {"schema": schema, **more}}}

    def build_operation(status: int, schema: dict | None, **more: object) -> dict:
        error = build_content({"type": "object", "properties": {"error": {"type": "string"}}})
        replies = {
            status: build_content(schema) if schema else {},
            400: error,
            401: error,
            404: error,
        }
        described = {str(code): {"description": "", **reply} for code, reply in replies.items()}
        return {"responses": described, **more}

    record = {"$ref": f"#/components/schemas/{name}"}
    body = {
        "required": True,
        **build_content(_build_schema(fields), example=_build_example(fields)),
    }
    bounds = {"type": "integer", "minimum": 1, "maximum": _MAX_LIMIT}
    limit = {"name": "limit", "in": "query", "schema": bounds}
    key = {"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}
    return {
        f"/{name}": {
            "get": build_operation(200, {"type": "array", "items": record}, parameters=[limit]),
            "post": build_operation(201, record, requestBody=body),
        },
        f"/{name}/{{id}}": {
            "parameters": [key | {"example": 1}],
            "get": build_operation(200, record),
            "put": build_operation(200, record, requestBody=body),
            "delete": build_operation(204, None),
        },
    }
