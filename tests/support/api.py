"""A loopback service with its OpenAPI document, for api-check to compare."""

import itertools
import json
import re
from urllib.parse import parse_qs, unquote

from tests.support.servers import Reply, Server

JSON = "application/json"
TOKEN = "s3cr3t-t0ken-for-tests"
BEARER = ("--header", f"Authorization: Bearer {TOKEN}")
STRING, INTEGER = {"type": "string"}, {"type": "integer"}
SAFE_METHODS = {"GET", "HEAD"}


def build_object(*required, **properties):
    return {"type": "object", "properties": properties} | (
        {"required": [*required]} if required else {}
    )


def build_array(items):
    return {"type": "array", "items": items}


def build_ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def build_param(name, schema, location="query", **fields):
    return {"name": name, "in": location, "schema": schema, **fields}


def build_body(schema, media_type=JSON):
    return {"required": True, "content": {media_type: {"schema": schema}}}


def build_response(schema=None, media_type=JSON, **fields):
    content = {} if schema is None else {"content": {media_type: {"schema": schema}}}
    return {"description": "", **content, **fields}


def build_error(message, status=400):
    return Reply({"message": message}, status)


def require_auth(reply, header="authorization", value=f"Bearer {TOKEN}"):
    return lambda request: (
        reply if request.headers.get(header) == value else build_error("unauthorized", 401)
    )


class ApiServer(Server):
    """A handler receives the request with its `index`, its path `ids` and its parsed `query`."""

    def __init__(self, repo):
        super().__init__()
        self.repo = repo
        self.accepts_invalid_json = False
        self.schemas, self.schemes, self.handlers = {}, {}, {}
        self.document = {
            "openapi": "3.0.3",
            "info": {"title": "Test", "version": "1"},
            "paths": {},
            "components": {"schemas": self.schemas, "securitySchemes": self.schemes},
        }

    def add_operation(self, name, schema, handler, status="200", **operation):
        """`handler` is a function, a `Reply` or a body. With None, the operation is not served."""
        method, path = name.split()
        responses = {
            status: build_response(schema),
            "4XX": build_response(build_object(message=STRING)),
        }
        self.document["paths"].setdefault(path, {})[method.lower()] = {
            "responses": responses,
            **operation,
        }
        if handler is not None:
            self.handlers[name] = handler

    def add_collection(self, path, existing, key="id", fields=None):
        """Serve CRUD operations for the `existing` records, and return the records by `key`."""
        records = {str(record[key]): record for record in existing}
        numbers = itertools.count(500)
        item = f"{path}/{{{key}}}"
        input_schema = build_object("name", name=STRING, **fields or {})
        record = build_object(id=INTEGER, **input_schema["properties"])

        def create_record(request):
            if "name" not in request.json:
                return build_error("name is required")
            created = {"id": next(numbers), **request.json}
            records[str(created[key])] = created
            return Reply(created, 201)

        def require_record(action):
            return lambda request: (
                action(request) if request.ids[-1] in records else build_error("none", 404)
            )

        def update_record(request):
            records[request.ids[-1]] = records[request.ids[-1]] | request.json
            return records[request.ids[-1]]

        self.add_operation(f"GET {path}", build_array(record), lambda _: [*records.values()])
        self.add_operation(
            f"POST {path}", record, create_record, "201", requestBody=build_body(input_schema)
        )
        self.add_operation(
            f"GET {item}", record, require_record(lambda request: records[request.ids[-1]])
        )
        self.add_operation(
            f"PATCH {item}",
            record,
            require_record(update_record),
            requestBody=build_body(build_object(name=STRING)),
        )
        self.add_operation(
            f"DELETE {item}", record, require_record(lambda request: records.pop(request.ids[-1]))
        )
        return records

    def build_reply(self, request):
        path, _, query = request.path.partition("?")
        request.index = len(self.requests) - 1
        request.query = {
            name: values[0] for name, values in parse_qs(query, keep_blank_values=True).items()
        }
        matching = {}
        for name, handler in sorted(self.handlers.items(), key=lambda pair: "{" not in pair[0]):
            method, route = name.split()
            if match := re.fullmatch(re.sub(r"\{\w+\}", "([^/]+)", route), path):
                matching[method] = handler, [*map(unquote, match.groups())]
        if not matching:
            return build_error("no such route", 404)
        if request.method not in matching:
            status = 200 if request.method == "OPTIONS" else 405
            return Reply({}, status, {"allow": ", ".join(matching)})
        if request.raw == b"{" and not self.accepts_invalid_json:
            return build_error("that is not JSON")
        handler, request.ids = matching[request.method]
        reply = handler(request) if callable(handler) else handler
        return reply if isinstance(reply, Reply) else Reply(reply)

    def list_paths(self, method=None):
        return [request.path for request in self.requests if method in (None, request.method)]

    def save_spec(self):
        self.repo.write_files({"openapi.json": json.dumps(self.document, indent=1)})

    def run_cli(self, *args):
        self.save_spec()
        return self.repo.run_devskills("api-check", "--url", self.url, *args)

    def run_check(self, *args):
        return CheckResult(self.run_cli("--format", "json", *args))


class CheckResult:
    def __init__(self, result):
        assert result.returncode in (0, 1), result.stderr
        self.result, self.json = result, json.loads(result.stdout)
        actionable = [finding for finding in self.json["findings"] if finding["severity"] != "info"]
        self.findings = [
            finding for finding in actionable if finding["code"] != "api.nothing-checked"
        ]
        self.codes = [finding["code"].removeprefix("api.") for finding in self.findings]
        self.statuses = {entry["operation"]: entry["status"] for entry in self.json["operations"]}
        self.reasons = {entry["operation"]: entry["reason"] for entry in self.json["operations"]}
        assert result.returncode == any(finding["severity"] == "error" for finding in self.findings)

    @property
    def only_finding(self):
        assert len(self.findings) == 1, self.findings
        return self.findings[0]
