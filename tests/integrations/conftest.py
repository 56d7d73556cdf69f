import json

import pytest

from tests.support.servers import Reply, Server

_PET = {"type": "object", "properties": {"age": {"type": "integer"}}}
_REPLY = {"application/json": {"schema": {"$ref": "#/components/schemas/Pet"}}}
_GET = {"get": {"responses": {"200": {"description": "A pet.", "content": _REPLY}}}}
_DOCUMENT = {
    "openapi": "3.1.0",
    "info": {"title": "Pets", "version": "1"},
    "paths": {"/cats": _GET, "/dogs": _GET},
    "components": {"schemas": {"Pet": _PET}},
}


class _Pets(Server):
    def build_reply(self, request):
        bodies = {"/openapi.json": _DOCUMENT, "/cats": {"age": "old"}, "/dogs": {"age": "old"}}
        return Reply(bodies[request.path]) if request.path in bodies else Reply({}, 404)


@pytest.fixture
def drifted_service(repo):
    """A service that differs from the repository's document in two operations, for one cause."""
    with _Pets() as server:
        settings = f'[api]\nurl = "{server.url}"\n'
        repo.write_files(
            {"openapi.json": json.dumps(_DOCUMENT, indent=2), ".devskills.toml": settings}
        )
        yield server
