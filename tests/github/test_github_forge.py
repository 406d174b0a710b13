"""The forge's contract on GitHub, trap by trap."""

import contextlib
import ssl
import subprocess
import time

import pytest
from support.github import NAME, refuse, serve_github, sign_in, token_of
from support.github_description import operation, require_description
from support.project import commit, git
from support.servers import web_server

from rienda import RiendaError, UsageError
from rienda.apps.factory.factory import find_clone
from rienda.forge.hosting.contract import Actor, Ci, Moved, Refused
from rienda.forge.hosting.github import connect

KEY = "factory:merge"


@pytest.fixture
def opened(github, workspace):
    @contextlib.asynccontextmanager
    async def open_forge(name=NAME, notices=None):
        with contextlib.closing(find_clone(workspace)[0]) as clone:
            forge = await connect(clone, name, None, ([] if notices is None else notices).append)
            try:
                yield forge
            finally:
                await forge.close()

    return open_forge


@pytest.fixture
def pull(github):
    github.push_commit("change", "main")
    return github.items[github.open_pull("shop-agent", "change")]


def test_the_description_refuses_what_does_not_fit():
    require_description()
    reviewing = operation("POST", "/repos/{owner}/{repo}/pulls/{pull_number}/reviews")
    path = {"owner": "us", "repo": "shop", "pull_number": "1"}
    reviewing.check_request(path, {"event": "APPROVE"})
    wrong = {
        "'APPROVED' is not one of": lambda: reviewing.check_request(path, {"event": "APPROVED"}),
        "unknown": lambda: reviewing.check_request(path, {"sha": "1"}),
        "no parameter page": lambda: reviewing.check_request(path | {"page": "2"}, {}),
        "not of type 'string'": lambda: reviewing.reply(200, {"state": None}),
        "no object with the fields": lambda: reviewing.reply(200, {"user": {"handle": "ana"}}),
        "never answers 201": lambda: reviewing.reply(201, {}),
    }
    for message, attempt in wrong.items():
        with pytest.raises(Exception, match=message):
            attempt()


async def test_issues_are_paged_and_count_only_by_a_label_from_a_person_with_the_right(github, opened, pull):
    github.page_size = 2
    labellers = ("ana", "tri", "stranger", "shop-agent", "shop-reviewer", "other[bot]", "max", "ana", "ana")
    for login in labellers:
        github.label(github.file_issue(login), "Factory", login)
    github.label(pull["number"], "Factory", "ana")
    github.items[9]["state"] = "closed"
    github.unlabel(10, "Factory", "tri")
    github.label(10, "Factory", "tri")  # the third event, on the second page
    async with opened() as forge:
        assert [(issue.key, issue.link, issue.body) for issue in await forge.issues("factory")] == [
            ("2", "#2", ""),
            ("8", "#8", ""),
        ]
        github.roles["max"] = "read"
        assert [issue.title for issue in await forge.issues("factory")] == ["ana"]

        for reference in ("2", "#2", "US/shop#2", f"{github.web}/issues/2#issuecomment-5"):
            assert (await forge.issue(reference)).labels[0].by == Actor("ana", True, True)
        assert not (await forge.issue("9")).open
        github.items[3]["state"] = "deleted"
        elsewhere = "https://github.example.com/us/shop/issues/2"
        refused = {"1": "is a pull request", "3": "no issue 3", "99": "no issue 99", elsewhere: "GITHUB_API_URL"}
        for reference, message in (refused | dict.fromkeys(("them/shop#2", "2/../1", "²", ""), "is no issue")).items():
            with pytest.raises(UsageError, match=message):
                await forge.issue(reference)


async def test_comments_are_whole_and_fresh_and_an_unchanged_list_is_free(github, opened, monkeypatch):
    monkeypatch.setattr("rienda.forge.hosting.github.api._PAGE", 3)
    github.file_issue()
    github.comment(1, "Gone.", None)
    github.comment(1, "/approve 1", "ana", edited=True)
    async with opened() as forge:
        assert await forge.comments("1") == await forge.comments("1")
        assert [status for _, _, path, status in github.calls if path == "issues/1/comments"] == [200, 304]
        await forge.comment("1", "<!-- mark -->\n```text\n\ud800" + "x" * 70_000, by="agent")
        assert len(await forge.comments("1")) == 3
        await forge.comment("1", "Past a full page.", by="person")
        ghost, edited, long, last = await forge.comments("1")
    assert (ghost.by, ghost.edited, edited.edited) == (Actor("ghost"), False, True)
    assert (long.by, last.by.has_right) == (Actor("shop-agent", False, True), True)
    assert long.text.startswith("<!-- mark -->\n\n**This is too long for GitHub")


async def test_rate_limits_are_waited_out_and_no_write_is_done_twice(github, opened, waits):
    github.file_issue()
    notices, github.tick = [], 0
    spent = {"x_ratelimit_remaining": 0, "x_ratelimit_reset": github.seconds + 900}  # by its clock, which is not ours
    limits = [
        (refuse(403, "Slow down.", retry_after=7, **spent), 7),
        (refuse(429, "Slow down.", retry_after=8), 8),
        (refuse(403, "API rate limit exceeded", **spent), 901),
        (refuse(429, "API rate limit exceeded", **spent), 901),
        (refuse(403, "You have exceeded a secondary rate limit.", x_ratelimit_remaining=40), 60),
        (refuse(429, "Too many."), 60),
    ]
    async with opened(notices=notices) as forge:
        for hook, _ in limits:
            github.before["POST comments"].append(hook)
            await forge.comment("1", "Once.", by="agent")
        assert waits == [seconds for _, seconds in limits]
        assert len(github.items[1]["comments"]) == len(limits)
        assert notices[0] == "GitHub's rate limit is reached for RIENDA_GITHUB_AGENT_TOKEN; waiting 7 s"

        waits.clear()
        github.before["GET issues"] += [refuse(502, "Down."), _hang_up]
        assert (await forge.issue("1")).open
        assert waits == [1, 2]
        for hook, message in ((refuse(502, "Down."), "502"), (_hang_up, "no answer")):
            github.after["POST comments"].append(hook)
            with pytest.raises(RiendaError, match=message):
                await forge.comment("1", "Lost answer.", by="agent")
        assert len(github.items[1]["comments"]) == len(limits) + 2
        github.before["POST comments"].append(refuse(403, "No.", x_accepted_github_permissions="issues=write"))
        with pytest.raises(RiendaError, match=r"403 .* RIENDA_GITHUB_PERSON_TOKEN: No.; .* permission issues=write"):
            await forge.comment("1", "Forbidden.", by="person")
        assert waits == [1, 2]
        github.before["POST comments"] += [refuse(429, "Too many.")] * 4
        with pytest.raises(RiendaError, match="rate limit refuses"):
            await forge.comment("1", "Never.", by="reviewer")
        assert waits == [1, 2, 60, 120, 240]


def _hang_up():
    raise ConnectionError


async def test_writes_keep_to_the_minutes_allowance(github, opened, waits, monkeypatch):
    monkeypatch.setattr("rienda.forge.hosting.github.api._WRITES_A_MINUTE", 2)
    github.file_issue()
    async with opened() as forge:
        for _ in range(3):
            await forge.comment("1", "More.", by="agent")
    assert waits == [60]


async def test_a_label_counts_for_the_head_that_it_was_put_on_and_no_other(github, opened, pull, waits):
    first = pull["head"]
    async with opened() as forge:

        async def bound():
            return [(label.by.name, label.commit) for label in await forge.labels(1)]

        github.label(1, KEY, "max")
        assert await bound() == [("max", first)]
        second = github.push_commit("change")
        assert await bound() == [("max", None)]
        pull["head"], logged = first, github.pushes.pop()  # only the branch knows of the push yet
        assert await bound() == [("max", None)]
        assert (await forge.pull(1)).head == second
        github.pushes.append(logged)
        github.move("change", first)
        assert await bound() == [("max", None)]

        github.tick = 0  # in the second of the push, nobody can tell which came first
        github.after["POST labels"].append(lambda: setattr(github, "tick", 1))
        await forge.label(1, KEY, head=first, by="person")
        assert (await bound(), waits) == ([("ana", first)], [1])

        with pytest.raises(Moved):
            await forge.label(1, KEY, head=second, by="person")
        github.before["POST labels"].append(lambda: github.push_commit("change"))
        with pytest.raises(Moved):
            await forge.label(1, KEY, head=first, by="person")
        assert await bound() == []


async def test_a_review_is_of_the_commit_that_was_read_wherever_github_moves_it(github, opened, pull):
    github.page_size, first = 2, pull["head"]
    for state, login in (("APPROVED", "tri"), ("DISMISSED", "tri"), ("COMMENTED", "ana"), ("PENDING", "ana")):
        github.review(1, state, login)
    github.review(1, "APPROVED", "max")
    async with opened() as forge:

        async def standing():
            return [(review.by.name, review.commit, review.approves, review.text) for review in await forge.reviews(1)]

        await forge.review(1, "No.", commit=first, approves=False, by="reviewer")
        await forge.review(1, "Yes.", commit=first, approves=True, by="reviewer")
        ours = [("shop-reviewer", first, False, "No."), ("shop-reviewer", first, True, "Yes.")]
        assert await standing() == [("max", first, True, ""), *ours]
        second = github.push_commit("change", "main")
        for review in pull["reviews"]:
            review["commit_id"] = second
        assert [commit for _, commit, _, _ in await standing()] == ["", "", ""]
        with pytest.raises(RiendaError, match="Can not approve your own"):
            await forge.review(1, "Mine.", commit=second, approves=True, by="agent")


async def test_ci_is_both_check_runs_and_statuses(github, opened):
    github.page_size, ok = 1, ("unit", "success")
    cases = [
        ([], [], Ci("none")),
        ([("rienda review", "failure")], [], Ci("none")),
        ([ok, ("docs", "skipped")], [], Ci("passed")),
        ([("unit", "cancelled"), ok], [ok], Ci("passed")),
        ([ok, ("unit", "cancelled")], [], Ci("pending")),
        ([ok, ("slow", None)], [], Ci("pending")),
        ([ok], [("deploy", "pending")], Ci("pending")),
        ([("unit", "timed_out"), ok], [ok, ("lint", "error")], Ci("failed", ("unit", "lint"))),
    ]
    async with opened() as forge:
        for github.check_runs["c0"], github.statuses["c0"], expected in cases:
            assert await forge.ci("c0") == expected


async def test_a_branch_gets_one_pull_request_and_a_fork_is_not_ours(github, opened):
    head = github.push_commit("change", "main")
    github.open_pull("shop-agent", "change", state="closed")
    github.open_pull("stranger", "change", fork=True)
    async with opened() as forge:
        assert ((await forge.find_pull("change")).state, await forge.find_pull("other")) == ("closed", None)
        assert (await forge.pull(2)).branch == "them:change"
        github.after["POST pulls"].append(_hang_up)
        made = await forge.open_pull("change", "Title", "Body", draft=True, by="person")
        assert (made.number, made.author, made.draft, made.head) == (3, "ana", True, head)
        await forge.describe(3, "Better", "Text", by="agent")
        assert (await forge.open_pull("change", "Again", "", by="agent")).title == "Better"
        github.items[3]["state"] = "closed"
        github.before["POST pulls"].append(lambda: github.open_pull("max", "change"))
        assert (await forge.open_pull("change", "Late", "", by="agent")).author == "max"
        assert len(github.pulls) == 4
        with pytest.raises(RiendaError, match=r"422 .* No such head"):
            await forge.open_pull("other", "Title", "", by="agent")
        with pytest.raises(UsageError, match="no pull request 9"):
            await forge.pull(9)


async def test_a_merge_is_of_the_named_head_onto_the_named_base(github, opened, pull, waits):
    async with opened() as forge:

        async def merge(**stale):
            await forge.merge(1, **{"head": pull["head"], "onto": github.tip("main")} | stale, by="agent")

        for stale in ({"head": github.tip("main")}, {"onto": pull["head"]}):
            with pytest.raises(Moved):
                await merge(**stale)
        github.before["PUT merge"].append(lambda: github.push_commit("change"))
        with pytest.raises(Moved, match="Head branch was modified"):
            await merge()
        for change, message in (({"draft": True}, "still a draft"), ({"base": "release"}, "goes into release")):
            pull.update(change)
            with pytest.raises(Refused, match=message):
                await merge()
        pull.update(draft=False, base="main")
        github.queue = True
        with pytest.raises(Refused, match="enqueued"):
            await merge()
        assert pull["state"] == "open"

        github.queue, github.forbidden_methods, pull["mergeable"] = False, ["merge"], [None, None]
        await merge()
        assert (pull["method"], pull["merged_by"], waits) == ("squash", "shop-agent", [1, 1])
        assert (await forge.pull(1)).state == "merged"
    github.settings = {"allow_merge_commit": False, "allow_squash_merge": False}
    pull.update(state="open", merged_at=None, stacked=True)
    async with opened() as forge:
        await merge()
    assert (pull["state"], pull["method"]) == ("closed", "rebase")


async def test_commits_travel_with_a_token_that_is_left_nowhere(github, opened, workspace, home, monkeypatch):
    commit(workspace, {"sign.txt": "open\n"})
    mine, base = git(workspace, "rev-parse", "HEAD").strip(), github.push_commit("main")
    git(home, "config", "--global", "credential.helper", "store")
    git(workspace, "config", f"url.{home}/elsewhere.insteadOf", f"{github.web}.git")
    config, commands, run = (workspace / ".git/config").read_text(), [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda command, **how: commands.append(command) or run(command, **how))
    async with opened() as forge:
        assert (await forge.tip("main"), await forge.tip("none")) == (base, None)
        for _ in range(2):
            await forge.push(mine, "factory/1", replacing=None, by="person")
        assert (github.tip("factory/1"), github.calls[-1][0]) == (mine, "ana")
        with pytest.raises(Moved):
            await forge.push(base, "factory/1", replacing=None, by="agent")
        await forge.push(base, "factory/1", replacing=mine, by="agent")
        github.roles["shop-agent"] = "read"
        with pytest.raises(RiendaError, match=r"RIENDA_GITHUB_AGENT_TOKEN.* denied to x-access-token:\[token\]"):
            await forge.push(mine, "factory/1", replacing=base, by="agent")
    assert git(workspace, "for-each-ref", "--format=%(objectname)").split() == [mine, base]
    assert (workspace / ".git/config").read_text() == config
    assert not any(word in str(commands) for word in ("secret.of", "Authorization"))
    assert not any(b"secret.of" in path.read_bytes() for path in home.rglob("*") if path.is_file())


async def test_an_app_acts_as_itself_and_renews_its_token(github, opened, monkeypatch):
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    text = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.TraditionalOpenSSL, pem.NoEncryption()).decode()
    github.app_key = key.public_key()
    sign_in(monkeypatch)
    monkeypatch.setenv("RIENDA_GITHUB_AGENT_APP_ID", "Iv1.shop")
    monkeypatch.setenv("RIENDA_GITHUB_AGENT_APP_KEY", text)
    github.file_issue()
    async with opened() as forge:
        assert (await forge.identity("agent"), await forge.identity("person")) == (Actor("shop-app[bot]"), None)
        github.tokens.clear()
        monkeypatch.setattr("rienda.forge.hosting.github.accounts.time", lambda: time.time() + 3600)
        await forge.comment("1", "An hour later.", by="agent")
        assert (await forge.comments("1"))[0].by.name == "shop-app[bot]"
        with pytest.raises(UsageError, match="RIENDA_GITHUB_PERSON_TOKEN is not set"):
            await forge.comment("1", "Not mine to say.", by="person")
    assert sum(path.endswith("access_tokens") for _, _, path, _ in github.calls) == 2


async def test_a_wrong_setup_is_named_and_no_token_is_shown_or_sent_elsewhere(github, opened, monkeypatch):
    async def refused(message, name=NAME, **variables):
        with monkeypatch.context() as patch:
            for variable, value in variables.items():
                patch.setenv(variable if variable.isupper() else f"RIENDA_GITHUB_{variable.upper()}", value)
            with pytest.raises(RiendaError, match=message) as caught:
                async with opened(name) as forge:
                    await forge.comments("1")
        assert "secret" not in str(caught.value)

    github.file_issue()
    await refused("none of these is set", agent_token="", reviewer_token=" ", person_token="", GH_TOKEN="secret")
    await refused("does not accept RIENDA_GITHUB_PERSON_TOKEN", person_token="secret.that.expired")
    await refused("RIENDA_GITHUB_AGENT_TOKEN is not a token", agent_token="secret\nmore")
    await refused("a workflow's token", reviewer_token=token_of("github-actions[bot]"))
    await refused("keep one", agent_app_key="secret")
    await refused("needs RIENDA_GITHUB_AGENT_APP_ID", agent_token="", agent_app_key="secret")
    await refused("private key", agent_token="", agent_app_key="secret.pem", agent_app_id="1")
    await refused("has no us/other", "us/other")
    for name in ("shop", "us/..", f"{github.web}.git"):
        await refused("OWNER/NAME", name)
    for url in (github.url.replace("//", "//me:secret@"), github.url.replace("127.0.0.1", "127.1"), "localhost"):
        await refused("GITHUB_API_URL is not an address", GITHUB_API_URL=url)
    with web_server() as other:
        elsewhere = f"http://127.0.0.1:{other.port}"
        github.before["GET repos"].append(refuse(301, "Moved Permanently", location=elsewhere))
        await refused("was it renamed")
        github.settings = {"clone_url": f"{elsewhere}/us/shop.git"}
        await refused("on another host")
        github.settings, github.page_size, github.url = {}, 1, elsewhere
        github.items[1]["comments"] = [github.comment(1, "Twice.", "ana")] * 2
        await refused("the next page")
        assert other.requests == []
        await refused("not answered as GitHub would", GITHUB_API_URL=elsewhere)
        other.answer = lambda request: request.reply(b"<html>", 404)
        await refused("often ends in /api/v3", GITHUB_API_URL=elsewhere)


async def test_a_companys_certificate_counts_for_the_api_and_for_git(opened, workspace, tmp_path, monkeypatch):
    import trustme

    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    with serve_github(tmp_path / "company", monkeypatch, workspace, tls) as company:
        head = company.push_commit("main")
        with pytest.raises(RiendaError, match="CERTIFICATE_VERIFY_FAILED"):
            async with opened():
                pass
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "company.pem"))
        async with opened() as forge:
            assert await forge.tip("main") == head
