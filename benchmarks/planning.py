"""Load OpenAPI documents and plan every request, with no service: planning.py DOCUMENT..."""

import gc
import sys
from pathlib import Path

from devskills.apicheck.requests.encoding import BODY, encode_request
from devskills.apicheck.requests.planner import Planner
from devskills.apicheck.requests.records import RecordStore
from devskills.apicheck.requests.roles import RouteTable
from devskills.apicheck.requests.variations import list_variations
from devskills.apicheck.run import list_endpoints
from devskills.apicheck.spec.loading import read_spec
from devskills.apicheck.validation.schema_walker import is_valid
from devskills.workspace.root import Workspace


def plan_requests(path):
    """Return the counts of operations, planned requests and invalid initial bodies."""
    endpoints = list_endpoints(read_spec(path, Workspace(path.parent)))
    routes = RouteTable(endpoints)
    requests = invalid = 0
    for endpoint in endpoints:
        planner = Planner(endpoint, routes, RecordStore(), {})
        draft = planner.build_draft(planner.list_bindings()[0])
        encode_request(endpoint, draft, endpoint.base_path, ())
        requests += 1 + len(list_variations(planner, draft))
        invalid += bool(draft.content and not is_valid(draft.get_value(BODY), draft.content.schema))
    return len(endpoints), requests, invalid


def main():
    gc.set_threshold(1_000_000)  # as the command does
    results = [plan_requests(Path(name).resolve()) for name in sys.argv[1:]]
    operations, requests, invalid = map(sum, zip(*results, strict=True))
    print(
        f"{len(results)} documents, {operations:,} operations, {requests:,} requests planned, "
        f"{invalid} bodies not valid"
    )


if __name__ == "__main__":
    main()
