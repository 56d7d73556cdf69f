"""Fake GitHub and GitLab servers, with the subset of their APIs that gh and glab use."""

import re

from tests.support.servers import Reply, Server


class HostServer(Server):
    def __init__(self):
        super().__init__()
        self.pull = None
        """The one pull request: its title, body, base, head and whether it is a draft."""
        self.writes = 0
        self.is_logged_in = True

    def build_reply(self, request):
        if not self.is_logged_in:
            return Reply({"message": "Bad credentials"}, 401)
        return self.route_request(request)

    def update_pull(self, **fields):
        self.writes += 1
        values = {name: value for name, value in fields.items() if value is not None}
        self.pull = {**(self.pull or {}), **values}


class GitHubServer(HostServer):
    """gh uses it as its HTTP proxy, and sends plain HTTP to `github.localhost`."""

    remote = "http://github.localhost/o/r.git"
    page = "http://github.localhost/o/r/pull/1"

    def build_environment(self):
        return {
            "GH_HOST": "github.localhost",
            "GH_TOKEN": "dummy",
            "GH_TELEMETRY": "false",
            "HTTP_PROXY": self.url,
            "HTTPS_PROXY": self.url,
            "NO_PROXY": "127.0.0.1",
        }

    def route_request(self, request):
        if not request.path.endswith("/graphql"):
            return Reply({"message": "Not Found"}, 404)
        operation = re.search(r"(?:query|mutation) (\w+)", request.json["query"])[1]
        values = request.json.get("variables", {}).get("input", {})
        if operation in ("PullRequestCreate", "PullRequestUpdate"):
            names = {"base": "baseRefName", "head": "headRefName"}
            fields = ("title", "body", "draft", "base", "head")
            self.update_pull(**{name: values.get(names.get(name, name)) for name in fields})
        repository = {"id": "R", "name": "r", "owner": {"login": "o"}, "viewerPermission": "WRITE"}
        states = request.json.get("variables", {}).get("states")
        nodes = [node for node in self.list_nodes() if not states or node["state"] in states]
        responses = {
            "RepositoryInfo": {"repository": {**repository, "defaultBranchRef": {"name": "main"}}},
            "PullRequestForBranch": {"repository": {"pullRequests": {"nodes": nodes}}},
            "PullRequestByNumber": {
                "repository": {"pullRequest": next(iter(self.list_nodes()), None)}
            },
            "PullRequestCreate": {
                "createPullRequest": {"pullRequest": {"id": "P", "url": self.page}}
            },
        }
        return Reply({"data": responses.get(operation, {})})

    def list_nodes(self):
        if not self.pull:
            return []
        owner, _, branch = self.pull["head"].rpartition(":")
        return [
            {
                "id": "P",
                "number": 1,
                "url": self.page,
                "state": self.pull.get("state", "OPEN"),
                "title": self.pull["title"],
                "body": self.pull["body"],
                "baseRefName": self.pull["base"],
                "headRefName": branch,
                "isCrossRepository": bool(owner),
                "headRepositoryOwner": {"login": owner or "o"},
            }
        ]


class GitLabServer(HostServer):
    remote = "http://gitlab.localhost/o/r.git"
    page = "http://gitlab.localhost/o/r/-/merge_requests/1"

    def build_environment(self):
        return {
            "GITLAB_HOST": "gitlab.localhost",
            "GITLAB_TOKEN": "dummy",
            "GITLAB_API_HOST": self.url.removeprefix("http://"),
            "API_PROTOCOL": "http",
            "HTTP_PROXY": self.url,
            "HTTPS_PROXY": self.url,
            "GLAB_SEND_TELEMETRY": "false",
        }

    def route_request(self, request):
        path = request.path.partition("?")[0]
        if "merge_requests" not in path:
            project = {"id": 1, "path_with_namespace": "o/r", "default_branch": "main"}
            return Reply(
                {**project, "merge_requests_enabled": True, "http_url_to_repo": self.remote}
            )
        if request.method != "GET":
            names = {"body": "description", "base": "target_branch", "head": "source_branch"}
            fields = ("title", "body", "base", "head")
            self.update_pull(**{name: request.json.get(names.get(name, name)) for name in fields})
        elif path.endswith("merge_requests"):
            return Reply([self.build_document()] if self.pull else [])
        return Reply(self.build_document())

    def build_document(self):
        return {
            "id": 1,
            "iid": 1,
            "web_url": self.page,
            "state": "opened",
            "title": self.pull["title"],
            "description": self.pull["body"],
            "target_branch": self.pull["base"],
            "source_branch": self.pull["head"],
            "project_id": 1,
            "source_project_id": 1,
            "target_project_id": 1,
        }
