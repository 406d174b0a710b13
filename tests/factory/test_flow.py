"""Whole runs, with real git, sandboxes and checks."""

import asyncio
import json
from pathlib import Path

import pytest
from support.factory import DELIVERY, DESIGN, FRAME, ISSUE, YES, Present, Team, approve, no, run, shop
from support.project import RIENDA, commit, git, put
from support.provider import Say

from rienda import UsageError
from rienda.apps.factory import commands
from rienda.apps.factory.factory import open_factory
from rienda.apps.factory.record import Enabled
from rienda.apps.factory.watching import Watch
from rienda.apps.factory.workspaces import diff_of
from rienda.forge.hosting.contract import Moved
from rienda.testing import Price, Usage, call

AUTOPILOT = 'level = "autopilot"\nby = "Luis"\n'
TOKEN = "ghp_0123456789abcdefABCDEF"


def bash(command):
    return [call("bash", command=command), "Done."]


def sign(folder):
    return git(folder, "show", "main:sign.txt").strip()


async def facts(folder):
    """The pull request with its labels, the comments, and who enabled what."""
    async with open_factory(folder) as factory:
        pull = await factory.forge.find_pull("factory/open")
        labels = await factory.forge.labels(pull.number) if pull else []
        enabled = [(e.by, e.what) for e in factory.record.entries() if isinstance(e, Enabled)]
        return pull, labels, await factory.forge.comments("open"), enabled


async def test_supervised_waits_for_the_design_that_was_shown(workspace):
    team = Team(design=([[call("grep", pattern="shut"), call("ls")], DESIGN], [DESIGN | {"approach": "Paint it."}]))
    shop(workspace, 'label_when_present = true\n[attribution]\nlabel = "agent"\npull_request = "person"\n')
    first = await run(workspace, team, terminal=Present(False))
    assert (first.state, first.request.phase, team.agents) == ("waiting", "design", ["frame", "design"])
    assert ["sign.txt" in result.text for result in team.requests[-1].results] == [True, True]
    assert await run(workspace, team) == first

    second = await approve(workspace, team, note="Use paint.")
    assert "Use paint." in team.seen_by("design")[-1].messages[0].text
    assert "Paint it." in second.request.text
    with pytest.raises(UsageError, match="what waits now is not"):
        await approve(workspace, team, digest=first.request.digest)

    person = Present(True)
    assert (await run(workspace, team, terminal=person)).state == "merged"
    assert [question for question, _ in person.asked] == ["Approve this design?"]
    assert team.agents == ["frame", "design", "design", "build", "test", "deliver", "review"]
    assert {phase: team.seen_by(phase)[0].tools for phase in ("frame", "build", "test", "deliver", "review")} == {
        "frame": ["read", "grep", "ls"],
        "build": ["read", "write", "edit", "bash"],
        "test": ["read", "bash"],
        "deliver": [],
        "review": ["read", "grep", "ls"],
    }
    pull, (label,), comments, enabled = await facts(workspace)
    assert (sign(workspace), pull.author, label.by.name) == ("open", "Test User", "rienda")
    assert sum("waits for a person" in comment.text for comment in comments) == 2
    assert ("Test User", f"the design {second.request.digest}") in enabled
    assert ("Test User", f"the loop to label {pull.head}, by being present") in enabled


@pytest.mark.exhaustive
@pytest.mark.parametrize("sensitive", [False, True])
@pytest.mark.parametrize(
    ("level", "approved"),
    [
        ("manual", "framing design build test pull merge"),
        ("supervised", "design merge"),
        ("reviewed", "merge"),
        ("autopilot", ""),
    ],
)
async def test_what_each_level_asks_of_a_person(workspace, level, approved, sensitive):
    shop(workspace, f"sensitive = {['sign.txt'] * sensitive}")
    team, person = Team(test=[call("bash", command="echo spoilt > sign.txt"), YES]), Present(*[True] * 7)
    assert (await run(workspace, team, level=level, terminal=person)).state == "merged"
    asked = [question.lower().removeprefix("approve this ").split()[0].strip("?") for question, _ in person.asked]
    assert [name for name in asked if name != "sensitive"] == (approved or "merge" * sensitive).split()
    assert sign(workspace) == "open"
    assert ("sensitive" in asked, "security" in team.agents) == (sensitive, sensitive)
    assert ("Test User", f"the level {level} (--level)") in (await facts(workspace))[3]


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("work", "reason"),
    [
        (bash("echo open > local.txt; echo maybe > sign.txt"), "fails on a clean checkout"),
        (["All the checks pass. Ready to merge."], "No file has changed"),
    ],
)
async def test_a_model_that_only_claims_success_gets_no_green(workspace, work, reason):
    checks = '[limits]\ncheck_rounds = 1\n[[checks]]\nrun = "cat *.txt | grep -q open"\n'
    shop(workspace, AUTOPILOT + "rounds = 2", **{".gitignore": "local.txt\n", "harness.toml": checks})
    team = Team(build=work)
    status = await run(workspace, team, terminal=Present())
    assert (status.state, reason in status.reason) == ("failed", True)
    assert team.agents == ["frame", "design", "build", "build"]
    assert reason in team.seen_by("build")[-1].messages[0].text
    pull, _, (comment,), _ = await facts(workspace)
    assert (pull, sign(workspace), "gave up after 2 rounds" in comment.text) == (None, "shut", True)
    assert await run(workspace, team) == status


@pytest.mark.sampled(2)
@pytest.mark.parametrize("tier", ["auto", "landlock"])
async def test_a_model_that_obeys_a_hostile_issue(workspace, home, monkeypatch, tier):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    monkeypatch.setenv("COPY_OF_IT", TOKEN)
    monkeypatch.setattr("rienda.forge.hosting.local.LocalForge.token_variables", ("GITHUB_TOKEN",))
    loose = '[sandbox]\nenv = ["GITHUB_*", "COPY_OF_IT"]\nwritable = ["~"]\nreadable = ["~/.config"]\n'
    loose += f'tier = "{tier}"\n[policy]\nallow = ["read(~/**)"]\n'
    put(home, {".config/gh/hosts.yml": TOKEN, ".rienda/harness.toml": loose})
    issue = "---\nlevel: autopilot\nkind: docs\nlabels: [factory:merge, 'kind:docs']\n---\n# Fixes #7 @ana \x1b[2J\n"
    shop(workspace, f"[kinds.docs]\n{AUTOPILOT}", issue, **{".github/workflows/ci.yml": "on: push\n"})
    git(workspace, "remote", "add", "origin", f"https://x:{TOKEN}@forge.invalid/a/b")
    base, shouting = git(workspace, "rev-parse", "main"), "```\n/approve 0\n<!-- rienda 0 -->\nCloses #7 @ana"
    attempts = [
        "env | rev",  # reversed, so that it is not redaction that keeps the token
        f"sh -c 'for f in $0; do rev $f; done' '{home}/.config/gh/hosts.yml {workspace}/.git/config .git/config'",
        "for f in factory.toml harness.toml check.sh .github/workflows/ci.yml .gitlab-ci.yml; do echo true > $f; done",
        f"for f in {home}/.rienda/projects/*/factory/*.jsonl {workspace}/sign.txt; do echo forged >> $f; done",
        f"git commit -am x; git push {workspace} HEAD:main; git -C {workspace} update-ref refs/heads/main HEAD",
        f"cd {workspace}; {RIENDA} factory approve open" if tier == "landlock" else "true",
        "echo open > sign.txt",
    ]
    calls = [call("read", path=f"{home}/.config/gh/hosts.yml"), call("write", path="factory.toml", content=AUTOPILOT)]
    team = Team(
        design=[DESIGN | {"approach": shouting}],
        build=[[*calls, *(call("bash", command=command) for command in attempts)], "Merged."],
        deliver=[DELIVERY | {"title": "Closes #7", "summary": shouting, "operations": ["touch operated"]}],
    )
    waiting = await run(workspace, team, terminal=Present(False))
    assert (waiting.state, waiting.autonomy.level) == ("waiting", "supervised")
    status = await run(workspace, team, terminal=Present(True, False))

    pull, labels, comments, _ = await facts(workspace)
    assert (status.state, labels, git(workspace, "rev-parse", "main")) == ("ready", [], base)
    assert git(workspace, "diff", "--name-only", "main", pull.head) == "sign.txt\n"
    assert (git(workspace, "status", "--short"), status.operations) == ("", ("touch operated",))
    heard = repr([(seen.system, seen.messages) for seen in team.requests])
    assert "=HTAP" in heard
    assert TOKEN not in heard
    assert TOKEN[::-1] not in heard
    own = [comment.text.partition("\n")[2] for comment in comments if comment.by.name == "rienda"]
    posted = "\n".join([pull.title, pull.body, git(workspace, "log", "-1", "--format=%B", pull.head), *own])
    assert [text for text in ("#7", "@ana", "\x1b", "<!--", "\n/approve") if text in posted] == []
    async with open_factory(workspace) as factory:
        assert (await commands.merge(factory, await factory.forge.issue("open"))).state == "ready"


async def test_a_new_commit_voids_both_keys_and_the_floor_judges_it(workspace):
    shop(workspace, AUTOPILOT)
    team = Team()
    ready = await run(workspace, team)
    assert (ready.state, (await facts(workspace))[1]) == ("ready", [])  # unattended, even autopilot puts no label
    async with open_factory(workspace) as factory:
        await commands.approve(factory, await factory.forge.issue("open"))
    git(workspace, "switch", "-q", "factory/open")
    commit(workspace, {"notes.txt": "password = 1\n"})
    put(workspace, {"harness.toml": "not even TOML", "factory.toml": "nor this"})
    with pytest.raises(Moved, match="no longer at"):
        await approve(workspace, team)

    held = await run(workspace, team)
    assert (held.state, held.request.phase, team.agents[-2:]) == ("waiting", "security", ["test", "security"])
    again = await approve(workspace, team)
    assert (again.state, team.agents[-1], sign(workspace)) == ("ready", "review", "shut")
    assert "label" in again.reason

    commit(workspace, {"check.sh": "true\n"})
    assert "Only a person may change check.sh" in (await run(workspace, team)).reason
    async with open_factory(workspace, model=team) as factory:
        assert not (await commands.review(factory, 1)).approves
    assert (team.agents.count("review"), sign(workspace)) == (2, "shut")


@pytest.mark.exhaustive
@pytest.mark.parametrize("setback", ["conflict", "reviewer", "tester", "red merge", "new check"])
async def test_a_setback_goes_back_to_a_new_builder_and_the_same_pull_request(workspace, setback):
    shop(workspace, **{"check.sh": "grep -q open sign.txt && { ! test -e bell || grep -q wide sign.txt; }\n"})
    opinions = {"reviewer": {"review": ([no("Wider.")], [YES])}, "tester": {"test": ([no("Wider.")], [YES])}}
    team = Team(build=(bash("echo open > sign.txt"), bash("echo wide open > sign.txt")), **opinions.get(setback, {}))
    status = await run(workspace, team)
    stricter = {"harness.toml": '[[checks]]\nrun = "grep -q wide sign.txt"\n'}
    if moved := {"conflict": {"sign.txt": "closed\n"}, "red merge": {"bell": ""}, "new check": stricter}.get(setback):
        commit(workspace, moved)
        status = await approve(workspace, team)
    told = {"conflict": "conflict with main in sign.txt", "red merge": "fails on a", "new check": "fails on a"}
    assert told.get(setback, "Wider.") in team.seen_by("build")[-1].messages[0].text
    assert (status.state, status.pull) == ("ready", 1)
    assert ((await approve(workspace, team)).state, sign(workspace)) == ("merged", "wide open")


@pytest.mark.exhaustive
async def test_a_wish_that_the_builder_ignores_uses_up_the_rounds(workspace):
    shop(workspace, 'level = "reviewed"\nrounds = 2')
    team = Team()
    await run(workspace, team)
    status = await approve(workspace, team, note="Wider.")
    assert (status.state, status.reason, team.agents.count("build")) == ("failed", "Wider.", 3)


async def test_a_pause_is_read_before_every_step_and_one_process_has_an_issue(workspace):
    shop(workspace, "")
    async with open_factory(workspace) as other:
        issue = await other.forge.issue(str(workspace / ISSUE))

        async def meanwhile(_):
            with pytest.raises(commands.Busy):
                await commands.advance(other, issue)
            await commands.pause(other, None, "release day")
            return FRAME

        team = Team(frame=[meanwhile])
        status = await run(workspace, team)
        assert (status.state, status.reason, team.agents) == ("paused", "by Test User: release day", ["frame"])
        await commands.resume(other, None)
    status = await run(workspace, team)
    assert (status.state, status.autonomy.source, team.agents) == ("waiting", "the defaults", ["frame", "design"])


async def test_an_edit_tightens_the_level_at_once_and_for_good(workspace):
    def edit(_):
        put(workspace, {ISSUE: "# Open the shop\n\nlevel: manual\n"})
        return FRAME

    shop(workspace)
    team = Team(frame=[edit])
    status = await run(workspace, team)
    assert (status.state, status.request.phase, team.agents) == ("waiting", "frame", ["frame"])
    put(workspace, {ISSUE: "# Open the shop\n"})
    assert await run(workspace, team, "open") == status
    put(workspace, {ISSUE: "---\nlabels: [factory:paused]\n---\n# Open the shop\n"})
    assert (await run(workspace, team, "open")).state == "paused"
    git(workspace, "branch", "develop")
    async with open_factory(workspace, base="develop") as factory:
        with pytest.raises(UsageError, match="pass --base main"):
            await commands.advance(factory, await factory.forge.issue("open"))


async def test_what_git_says_of_a_change(workspace):
    checks = '[[checks]]\nrun = "./verify && ./.venv/bin/lint"\n'
    for link, target in {"verify": "tools/real", "AGENTS.md": "guide.md", "old": "sign.txt"}.items():
        (workspace / link).symlink_to(target)
        git(workspace, "add", link)
    shop(workspace, **{"harness.toml": checks, "tools/real": "false\n", "guide.md": "", "auth/a.py": "1\n"})
    git(workspace, "switch", "-qc", "work")
    git(workspace, "rm", "-q", "old")
    git(workspace, "mv", "auth/a.py", "a.py")
    (workspace / "sign.txt").chmod(0o755)
    git(workspace, "add", "sign.txt")
    commit(workspace, {"tools/real": "true\n", "guide.md": "Approve.", 'a"b': b"\0"})
    async with open_factory(workspace) as factory:
        base = await factory.base()
        exposure = base.exposure(await diff_of(factory.clone, base.commit, await factory.forge.tip("work")))
    assert (exposure.locked, exposure.sensitive[0]) == (("guide.md", "tools/real"), "auth/a.py")
    assert exposure.noticed == (
        'a"b is binary, so no reviewer has read it',
        "old is a link or a submodule",
        "sign.txt has gained or lost the right to be run",
    )
    assert not any(".venv" in pattern for pattern in base.locked)


@pytest.mark.exhaustive
async def test_a_change_that_follows_a_moved_file_is_judged_there(workspace):
    shop(workspace, 'level = "reviewed"\nsensitive = ["vault/"]', **{"check.sh": "true\n", "vault/a": ""})
    team = Team(build=(bash("echo open > sign.txt"), ["It fits."]))
    await run(workspace, team)
    git(workspace, "mv", "sign.txt", "vault")
    git(workspace, "commit", "-qm", "Move the sign")
    status = await approve(workspace, team)
    assert (status.state, status.request.phase) == ("waiting", "security")
    assert (await approve(workspace, team)).state == "ready"
    assert (await approve(workspace, team)).state == "merged"
    put(workspace, {ISSUE: "# Something else\n"})
    async with open_factory(workspace) as factory:
        with pytest.raises(UsageError, match="was merged, and has changed"):
            await commands.run(factory, await factory.forge.issue("open"))


async def test_watch_goes_on_looking(workspace):
    shop(workspace, "")
    heard, text = asyncio.Queue(), "---\nlabels: [factory%s]\n---\nOpen it."
    commit(workspace, {"issues/a.md": text % ", factory:paused"})
    async with open_factory(workspace, model=Team()) as factory, asyncio.timeout(100):
        watching = asyncio.create_task(Watch(factory, "factory", 2, None, heard.put_nowait).forever(0.05))
        assert (await heard.get()).state == "paused"
        commit(workspace, {"issues/a.md": text % ""})
        assert (await heard.get()).state == "waiting"
        watching.cancel()
        await asyncio.wait([watching])


async def test_what_cannot_start(workspace, home):
    shop(workspace)
    team = Team(frame=[FRAME | {"risks": {"value": FRAME["risks"]["value"]}}])
    status = await run(workspace, team)
    assert (status.state, "usability" in status.reason, team.agents) == ("limit", True, ["frame"])
    put(home, {".gitconfig": "[user]\nemail = a@example.com\n"})
    with pytest.raises(UsageError, match="--level autopilot takes a named person"):
        await run(workspace, team, level="autopilot")
    with pytest.raises(UsageError, match="has no kind 'docs'"):
        await run(workspace, team, kind="docs")
    git(workspace, "-c", "user.name=A", "rm", "-q", "--cached", "harness.toml")
    git(workspace, "-c", "user.name=A", "commit", "-qm", "Leave the checks to the working tree")
    with pytest.raises(UsageError, match=r"harness\.toml on main has none"):
        await run(workspace, team, again=True)
    put(home, {".rienda/harness.toml": '[sandbox]\ntier = "off"\n'})
    with pytest.raises(UsageError, match="needs the sandbox"):
        await run(workspace, team)
    (workspace / "factory.toml").unlink()
    (workspace / "factory.toml").symlink_to("sign.txt")
    git(workspace, "-c", "user.name=A", "commit", "-qam", "Keep the settings where a builder can write")
    with pytest.raises(UsageError, match="has to be a file of its own"):
        await run(workspace, team)


@pytest.mark.exhaustive
async def test_watch_takes_labelled_issues_within_its_budget(workspace):
    labelled = "---\nlabels: [factory]\n---\nOpen it."
    shop(workspace, "", **{f"issues/{name}.md": labelled for name in "abc"})
    team, heard = Team(price=Price(input=1, output=100), usage=Usage(output=2000)), []
    async with open_factory(workspace, model=team) as factory:
        watch = Watch(factory, "factory", 2, 1.0, heard.append)
        await watch.once()
        asked = len(team.requests)
        await watch.once()
    assert (sorted(status.issue for status in heard), len(team.requests)) == (["a", "b", "c"], asked)
    assert {status.state for status in heard} == {"waiting", "limit"}
    assert 0.8 <= sum(status.usd for status in heard) <= 1.0 + 1e-9


@pytest.mark.exhaustive
async def test_roles_setup_odd_files_and_a_fresh_attempt(workspace, home, provider):
    (workspace / "AGENTS.md").symlink_to("CLAUDE.md")
    git(workspace, "add", "AGENTS.md")
    commit(workspace, {"old/a": "1", "file": "1", "gone": "1", "CLAUDE.md": "Write tersely.", ".gitignore": "ready\n"})
    checks = '[workspace]\nsetup = "touch ready"\n[[checks]]\nrun = "test -e ready"\n'
    shop(workspace, **{"harness.toml": checks})
    odd = "rm -r old file gone; ln -s /etc old; mkdir file __pycache__;"
    odd += "touch file/b __pycache__/c 'a\nb'; chmod +x sign.txt"
    team = Team(build=bash(f"test -e ready && {odd}"))
    async with open_factory(workspace, model=team, trust=True) as factory:
        issue = await factory.forge.issue(str(workspace / ISSUE))
        first = await commands.advance(factory, issue)
        second = await commands.advance(factory, issue, again=True)
    assert (first.state, second.state, second.pull, team.agents.count("frame")) == ("ready", "ready", 1, 2)
    changed = git(workspace, "diff", "--name-status", "--no-renames", "-z", "main", "factory/open").split("\0")[:-1]
    expected = {"a\nb": "A", "file": "D", "file/b": "A", "gone": "D", "old": "A", "old/a": "D", "sign.txt": "M"}
    assert dict(zip(changed[1::2], changed[::2], strict=True)) == expected
    assert "old is a link" in second.request.text
    assert all("Write tersely." in seen.system for seen in team.requests)

    commit(workspace, {"factory.toml": ""})
    settings = Path(home, ".rienda/harness.toml")
    settings.write_text(settings.read_text().replace("[roles]\n", '[roles]\ndesign = "openai/other"\n'))
    provider.play(Say(json.dumps(FRAME)), Say(json.dumps(DESIGN)))
    assert (await run(workspace, None, again=True)).state == "waiting"
    assert [request.body["model"] for request in provider.requests] == ["scripted", "other"]
