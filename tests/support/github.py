"""GitHub Enterprise on loopback, for the repository us/shop: its REST API, and a real bare repository behind it.

Each request and each reply has to fit GitHub's OpenAPI description, or leaving the `with` block fails. What the
description does not say (who may do what, paging, limits) is modelled on GitHub's documentation.
"""

import base64
import contextlib
import hashlib
import json
import threading
import time
from collections import defaultdict
from email.utils import formatdate
from urllib.parse import parse_qsl, urlencode

from support.github_description import operation, path_parameters, require_description
from support.gitserver import answer_as_git
from support.project import git
from support.servers import web_server

NAME = "us/shop"
ROLES = {"ana": "admin", "max": "maintain", "tri": "triage", "shop-agent": "write", "shop-reviewer": "write"}
_API, _REPO = "/api/v3", "/repos/{owner}/{repo}"
_ISSUE, _PULL = _REPO + "/issues/{issue_number}", _REPO + "/pulls/{pull_number}"
_ROUTES = {}


def token_of(login):
    return f"secret.of.{login.removesuffix('[bot]')}.{'Zq9' * 30}"


class Refusal(Exception):
    def __init__(self, status, message, **headers):
        self.status, self.body, self.headers = status, {"message": message}, headers
        if status == 422:
            self.body = {"message": "Validation Failed", "errors": [{"code": "custom", "message": message}]}


def _route(method, template, status=200):
    def register(function):
        _ROUTES[method, template] = function, status
        return function

    return register


def _user(login):
    return login and {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


class GitHub:
    """The public methods are what people do on its pages. `calls` has (login, method, path, status) for each request.

    `before` and `after` map "METHOD last-word-of-the-path" to what happens once around that operation; raising a
    Refusal there replaces the reply. Its clock goes on by `tick` seconds with everything that happens.
    """

    def __init__(self, root):
        self.root, self.bare = root, root / f"{NAME}.git"
        self.roles, self.settings, self.app_key = dict(ROLES), {}, None
        self.page_size, self.tick, self.queue, self.forbidden_methods = 100, 1, False, ()
        self.items, self.pushes, self.calls, self.faults = {}, [], [], []
        self.check_runs, self.statuses = defaultdict(list), defaultdict(list)
        self.before, self.after = defaultdict(list), defaultdict(list)
        self.tokens = {token_of(login): login for login in (*ROLES, "github-actions[bot]")}
        self.seconds, self._lock, self._seen = 1_700_000_000, threading.RLock(), {}

    @property
    def pulls(self):
        return [item for item in self.items.values() if "branch" in item]

    def tip(self, branch):
        path = self.bare / "refs/heads" / branch
        return path.read_text().strip() if path.is_file() else None

    def file_issue(self, title="Open the shop", body=None, **more):
        number = len(self.items) + 1
        lists = {"labels": [], "events": [], "comments": [], "reviews": []}
        self.items[number] = {"number": number, "title": title, "body": body, "state": "open", **lists, **more}
        return number

    def open_pull(self, by, branch, title="A change", body=None, base="main", **more):
        fields = {"by": by, "branch": branch, "base": base, "head": self.tip(branch), "draft": False, "merged_at": None}
        return self.file_issue(title, body, **fields | more)

    def label(self, number, name, by):
        if name not in self.items[number]["labels"]:
            self.items[number]["labels"].append(name)
            self._event(number, "labeled", name, by)

    def unlabel(self, number, name, by):
        self.items[number]["labels"].remove(name)
        self._event(number, "unlabeled", name, by)

    def comment(self, number, text, by, edited=False):
        now = self._now()
        made = {"user": _user(by), "body": text, "created_at": now, "updated_at": self._now() if edited else now}
        self.items[number]["comments"].append(made)
        return made

    def review(self, number, state, by, text="", commit=None):
        commit = commit or self.items[number]["head"]
        made = {"user": _user(by), "state": state, "body": text, "commit_id": commit, "submitted_at": self._now()}
        self.items[number]["reviews"].append(made)
        return made

    def push_commit(self, branch, parent=None):
        """Somebody's new commit, which changes no file."""
        parent = self.tip(parent or branch)
        commit = git(self.bare, "commit-tree", "-p", parent, "-m", self._now(), f"{parent}^{{tree}}").strip()
        self.move(branch, commit)
        return commit

    def move(self, branch, commit):
        git(self.bare, "update-ref", f"refs/heads/{branch}", commit)
        self._notice_pushes()

    def _now(self):
        self.seconds += self.tick
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.seconds))

    def _event(self, number, event, name, by):
        made = {"event": event, "label": {"name": name}, "actor": _user(by), "created_at": self._now()}
        self.items[number]["events"].append(made)

    def _notice_pushes(self):
        heads = self.bare / "refs/heads"
        for branch in (str(path.relative_to(heads)) for path in heads.rglob("*") if path.is_file()):
            if (commit := self.tip(branch)) != self._seen.get(branch):
                self._seen[branch] = commit
                self.pushes.append({"ref": f"refs/heads/{branch}", "after": commit, "timestamp": self._now()})
                for pull in self.pulls:
                    if pull["branch"] == branch and pull["state"] == "open":
                        pull["head"] = commit

    def answer(self, request):
        request.date_time_string = lambda: formatdate(self.seconds, usegmt=True)
        with self._lock:
            try:
                (self._answer_api if request.path.startswith(_API) else self._answer_git)(request)
            except ConnectionError:
                request.close_connection = True
            except Exception as fault:
                self.faults.append(fault)
                request.reply(b"{}", 418)

    def _answer_git(self, request):
        credential = base64.b64decode(request.headers.get("authorization", "").removeprefix("Basic ")).decode()
        login = self.tokens.get(credential.removeprefix("x-access-token:"))
        self.calls.append((login, "GIT", request.path, 0))
        if login is None:
            return request.reply(b"", 401, www_authenticate='Basic realm="GitHub"')
        if "receive-pack" in request.path and not self._may_write(login):
            return request.reply(f"Permission denied to {credential}".encode(), 403, content_type="text/plain")
        answer_as_git(request, self.root)
        return self._notice_pushes()

    def _answer_api(self, request):
        path, _, text = request.path.removeprefix(_API).replace("/repositories/7", f"/repos/{NAME}").partition("?")
        method, query, body = request.command, dict(parse_qsl(text)), json.loads(request.body or "null")
        template = next(each for own, each in _ROUTES if own == method and path_parameters(each, path) is not None)
        (function, status), named = _ROUTES[method, template], path_parameters(template, path)
        (judge := operation(method, template)).check_request(named | query, body)
        assert request.headers["x-github-api-version"] == "2022-11-28"
        hook = f"{method} {[word for word in template.split('/') if '{' not in word][-1]}"
        login, headers = self._login(request, template), {}
        try:
            if login is None:
                raise Refusal(401, f"Bad credentials: {request.headers['authorization']}")
            if self.before[hook]:
                self.before[hook].pop(0)()
            if "owner" in named and f"{named.pop('owner')}/{named.pop('repo')}".lower() != NAME:
                raise Refusal(404, "Not Found")
            paging = {name: int(query.pop(name)) for name in ("page", "per_page") if name in query}
            value = function(self, login, *named.values(), **query, **(body or {}))
            if method == "GET":
                value, headers = self._page(value, path, query, **paging)
            if self.after[hook]:
                self.after[hook].pop(0)()
        except Refusal as refusal:
            status, value, headers = refusal.status, refusal.body, refusal.headers
        content = judge.reply(status, value)
        if method == "GET" and status == 200:
            headers["etag"] = f'"{hashlib.sha1(content).hexdigest()}"'
            if headers["etag"] == request.headers["if-none-match"]:
                status, content, headers = 304, b"", {}
        self.calls.append((login, method, path.removeprefix(f"/repos/{NAME}/"), status))
        request.reply(content, status, content_type="application/json", **headers)

    def _login(self, request, template):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if not (template.startswith("/app") or template.endswith("/installation")):
            return self.tokens.get(token)
        import jwt

        claims = jwt.decode(token, self.app_key, ["RS256"], issuer="Iv1.shop", options={"verify_iat": False})
        return "shop-app[bot]" if claims["exp"] - claims["iat"] <= 600 else None

    def _page(self, value, path, query, page=1, per_page=30):
        key = isinstance(value, dict) and next((key for key in ("check_runs", "statuses") if key in value), None)
        if not (key or isinstance(value, list)):
            return value, {}
        items, size = value[key] if key else value, min(per_page, self.page_size)
        following = f"{self.url}{path.replace(f'/repos/{NAME}', '/repositories/7')}?"
        following += urlencode({**query, "per_page": per_page, "page": page + 1})
        headers = {"link": f'<{following}>; rel="next"'} if len(items) > page * size else {}
        shown = items[(page - 1) * size : page * size]
        return value | {key: shown} if key else shown, headers

    def _may_write(self, login):
        return login.endswith("[bot]") or self.roles.get(login) in ("admin", "maintain", "write")

    def _item(self, number, pull=False):
        if (item := self.items.get(int(number))) is None or (pull and "branch" not in item):
            raise Refusal(404, "Not Found")
        if item["state"] == "deleted":
            raise Refusal(410, "This issue was deleted")
        return item

    def _as_issue(self, item):
        shown = {key: item[key] for key in ("number", "title", "body", "state", "state_reason") if key in item}
        shown["labels"] = [{"name": name} for name in item["labels"]]
        return shown | ({"pull_request": {}} if "branch" in item else {})

    def _as_pull(self, item):
        owner, home = ("them", 8) if item.get("fork") else ("us", 7)
        head = {"ref": item["branch"], "sha": item["head"], "label": f"{owner}:{item['branch']}", "repo": {"id": home}}
        shown = {key: item[key] for key in ("number", "title", "body", "state", "draft", "merged_at")}
        return shown | {
            "labels": [{"name": name} for name in item["labels"]],
            "user": _user(item["by"]),
            "html_url": f"{self.web}/pull/{item['number']}",
            "head": head,
            "base": {"ref": item["base"], "repo": {"id": 7}},
        }

    @_route("GET", "/user")
    def _whoami(self, login):
        if login.endswith("[bot]"):
            raise Refusal(403, "Resource not accessible by integration")
        return _user(login) | {"private_gists": 0}

    @_route("GET", "/app")
    def _app(self, _):
        return {"slug": "shop-app"}

    @_route("GET", _REPO + "/installation")
    def _installation(self, _):
        return {"id": 3}

    @_route("POST", "/app/installations/{installation_id}/access_tokens", 201)
    def _mint(self, login, installation, repositories):
        assert (installation, repositories) == ("3", ["shop"])
        self.tokens[token := token_of(f"app{len(self.calls)}")] = login
        return {"token": token}

    @_route("GET", _REPO)
    def _repository(self, _):
        own = {"id": 7, "full_name": NAME, "html_url": self.web, "clone_url": f"{self.web}.git"}
        return own | {"default_branch": "main"} | self.settings

    @_route("GET", _REPO + "/collaborators/{username}/permission")
    def _permission(self, _, username):
        if (role := self.roles.get(username)) is None:
            raise Refusal(404, f"{username} is not a user")
        return {"permission": {"maintain": "write", "triage": "read"}.get(role, role), "role_name": role}

    @_route("GET", _REPO + "/git/ref/{ref}")
    def _ref(self, _, ref):
        if (commit := self.tip(ref.removeprefix("heads/"))) is None:
            raise Refusal(404, "Not Found")
        return {"ref": f"refs/{ref}", "object": {"type": "commit", "sha": commit}}

    @_route("GET", _REPO + "/activity")
    def _activity(self, _, ref, direction):
        return [push for push in self.pushes if push["ref"] == ref][:: -1 if direction == "desc" else 1]

    @_route("GET", _REPO + "/issues")
    def _issues(self, _, state, labels, sort, direction):
        found = [item for item in self.items.values() if item["state"] == state]
        found = [item for item in found if labels.lower() in map(str.lower, item["labels"])]
        return [self._as_issue(item) for item in found][:: 1 if (sort, direction) == ("created", "asc") else -1]

    @_route("GET", _ISSUE)
    def _issue(self, _, number):
        return self._as_issue(self._item(number))

    @_route("GET", _ISSUE + "/events")
    def _events(self, _, number):
        return self._item(number)["events"]

    @_route("GET", _ISSUE + "/comments")
    def _comments(self, _, number):
        return self._item(number)["comments"]

    @_route("POST", _ISSUE + "/comments", 201)
    def _post_comment(self, login, number, body):
        if len(body) > 65536:
            raise Refusal(422, "Body is too long (maximum is 65536 characters)")
        return self.comment(int(number), body, login)

    @_route("POST", _ISSUE + "/labels")
    def _add_labels(self, login, number, labels):
        for name in labels:
            self.label(int(number), name, login)
        return self._as_issue(self._item(number))["labels"]

    @_route("DELETE", _ISSUE + "/labels/{name}")
    def _remove_label(self, login, number, name):
        if name not in self._item(number)["labels"]:
            raise Refusal(404, "Label does not exist")
        self.unlabel(int(number), name, login)
        return self._as_issue(self._item(number))["labels"]

    @_route("GET", _REPO + "/pulls")
    def _pulls(self, _, head, state):
        shown = [self._as_pull(pull) for pull in reversed(self.pulls) if state in ("all", pull["state"])]
        return [pull for pull in shown if pull["head"]["label"] == head]

    @_route("POST", _REPO + "/pulls", 201)
    def _create_pull(self, login, head, base, title, body, draft):
        if self.tip(head) is None or self._pulls(login, f"us:{head}", "open"):
            raise Refusal(422, f"A pull request already exists for us:{head}." if self.tip(head) else "No such head")
        return self._as_pull(self.items[self.open_pull(login, head, title, body, base, draft=draft)])

    @_route("GET", _PULL)
    def _pull(self, _, number):
        item = self._item(number, pull=True)
        mergeable = item["mergeable"].pop(0) if item.get("mergeable") else True
        return self._as_pull(item) | {"mergeable": mergeable} | ({"stack": {}} if item.get("stacked") else {})

    @_route("PATCH", _PULL)
    def _edit_pull(self, login, number, **fields):
        self._item(number, pull=True).update(fields)
        return self._pull(login, number)

    @_route("GET", _PULL + "/reviews")
    def _reviews(self, _, number):
        return self._item(number, pull=True)["reviews"]

    @_route("POST", _PULL + "/reviews")
    def _post_review(self, login, number, commit_id, body, event=None):
        if login == self._item(number, pull=True)["by"] and event in ("APPROVE", "REQUEST_CHANGES"):
            refusal = Refusal(422, "")
            refusal.body = {"message": "Unprocessable Entity", "errors": ["Can not approve your own pull request"]}
            raise refusal
        states = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}
        return self.review(int(number), states.get(event, "PENDING"), login, body, commit_id)

    @_route("GET", _REPO + "/commits/{ref}/check-runs")
    def _check_runs(self, _, commit):
        runs = enumerate(self.check_runs[commit])
        return {"check_runs": [{"id": id, "name": name, "conclusion": result} for id, (name, result) in runs]}

    @_route("GET", _REPO + "/commits/{ref}/status")
    def _status(self, _, commit):
        statuses = [{"context": name, "state": state} for name, state in self.statuses[commit]]
        return {"state": statuses[-1]["state"] if statuses else "pending", "statuses": statuses}

    @_route("PUT", _PULL + "/merge")
    def _merge(self, login, number, sha, merge_method):
        item = self._item(number, pull=True)
        if sha != item["head"]:
            raise Refusal(409, "Head branch was modified. Review and try the merge again.")
        if self.queue or item.get("stacked"):
            raise Refusal(405, "Changes must be made through the merge queue" if self.queue else "It is in a stack")
        if item["draft"] or item["state"] != "open":
            raise Refusal(405, "Pull Request is still a draft" if item["draft"] else "Pull Request is not mergeable")
        if merge_method in self.forbidden_methods:
            raise Refusal(405, f"The method {merge_method} is not allowed on this branch.")
        return {"merged": True, "sha": self._land(item, login, merge_method)}

    @_route("PUT", _PULL + "/merge-async", 202)
    def _merge_later(self, login, number, sha, merge_method="default", merge_action="default"):
        assert sha == self._item(number, pull=True)["head"]
        details = {"uuid": merge_method, "merge_method": merge_method, "merge_action": merge_action}
        return {"status": "pending", "details": details | {"message": "Accepted.", "expected_head_sha": sha}}

    @_route("GET", _PULL + "/merge-async/{uuid}")
    def _merged_later(self, login, number, method):
        if self.queue:
            return {"status": "enqueued", "details": {"message": "Pull request is in the merge queue."}}
        commit = self._land(self._item(number), login, method)
        return {"status": "merged", "details": {"message": "Pull request was merged.", "sha": commit}}

    def _land(self, item, login, method):
        onto, head = self.tip(item["base"]), item["head"]
        tree = git(self.bare, "merge-tree", "--write-tree", onto, head).strip()
        parents = ("-p", onto, "-p", head) if method == "merge" else ("-p", onto)
        self.move(item["base"], commit := git(self.bare, "commit-tree", *parents, "-m", item["title"], tree).strip())
        item.update(state="closed", merged_at=self._now(), merged_by=login, method=method)
        return commit


def refuse(status, message, **headers):
    """For `before` and `after`."""

    def hook():
        raise Refusal(status, message, **headers)

    return hook


def sign_in(monkeypatch, **logins):
    """This machine then has the tokens of these accounts, and no others."""
    for account in ("agent", "reviewer", "person"):
        for part in ("TOKEN", "APP_ID", "APP_KEY"):
            monkeypatch.delenv(f"RIENDA_GITHUB_{account.upper()}_{part}", raising=False)
        if account in logins:
            monkeypatch.setenv(f"RIENDA_GITHUB_{account.upper()}_TOKEN", token_of(logins[account]))


@contextlib.contextmanager
def serve_github(root, monkeypatch, source=None, tls=None):
    """It starts with the branch main of the repository `source`. Everybody is signed in."""
    require_description()
    github = GitHub(root)
    if source:
        github.bare.mkdir(parents=True)
        git(github.bare, "init", "--quiet", "--bare", "--template=")
        git(github.bare, "fetch", "--quiet", "--no-auto-maintenance", str(source), "main:main")
    with web_server(github.answer, tls) as server:
        github.url, github.web = (
            f"http{'s' * bool(tls)}://127.0.0.1:{server.port}{path}" for path in (_API, f"/{NAME}")
        )
        monkeypatch.setenv("GITHUB_API_URL", github.url)
        sign_in(monkeypatch, agent="shop-agent", reviewer="shop-reviewer", person="ana")
        yield github
    if github.faults:
        raise github.faults[0]
