"""Subagents in copies of the workspace, and the patches that they come back as."""

import asyncio
import os
import shutil
import threading
from pathlib import Path

from support.crew import PARENT, Crew, task, work
from support.project import commit, git, put, rienda, start_rienda, wait_until
from support.provider import Call, Hold

from rienda import Agent
from rienda.environment import copier
from rienda.testing import ModelError, call

LINES = "".join(f"line {number}\n" for number in range(40))


def edit(old, new, path="shared.txt"):
    return call("edit", path=path, edits=[{"old": old, "new": new}])


def tree(folder):
    paths = (path for path in Path(folder).rglob("*") if ".git" not in path.parts)
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), os.access(path, os.X_OK))
        for path in paths
        if path.is_symlink() or path.is_file()
    }


async def test_eight_return_eight_patches_and_the_planted_conflict_is_reported(workspace, tmp_path):
    commit(workspace, {"shared.txt": "committed\n", "AGENTS.md": "Be brief."})
    put(workspace, {"shared.txt": LINES})
    before, together = tree(workspace), asyncio.Barrier(8)

    async def finish(_):
        await together.wait()
        return "Edited."

    lines = [0, 5, 10, 15, 20, 25, 30, 30]
    children = {
        f"child {n}": [[edit(f"line {line}\n", f"by {n}\n"), call("write", path=f"new/{n}", content="x")], finish]
        for n, line in enumerate(lines)
    }
    crew, events = Crew([[task(name, isolated=True) for name in children]], children), []
    async with Agent.from_project(
        workspace, model=crew, tools=["+task"], checks=["grep -q 'by 0' shared.txt"]
    ) as agent:
        agent.subscribe(events.append)
        result = await agent.run(PARENT)
        after = tree(workspace)
        await agent.history.go(await agent.history.plan_undo())
        assert len(agent.history.sessions()) == 1

    patches = [event.patch for event in events if event.type == "child_end"]
    assert len(set(patches)) == 8
    assert "Be brief." in crew.seen_by("child 0").system
    assert {event.name for event in events if event.type == "tool_result"} == {"task", "patch"}
    (loser,) = [n for n, text in enumerate(crew.results()) if "Conflict: shared.txt changed here too" in text]
    winners = [n for n in range(8) if n != loser]
    assert loser in (6, 7)
    assert (result.status, result.changed) == ("verified", [*(f"new/{n}" for n in winners), "shared.txt"])
    assert [line for line in after["shared.txt"][0].decode().split("\n") if "by" in line] == [
        f"by {n}" for n in winners
    ]
    assert tree(workspace) == before

    kept = crew.results()[loser].rpartition("kept in ")[2].rstrip("]")
    git(workspace, "apply", kept)
    assert f"by {loser}\n" in (workspace / "shared.txt").read_text()
    assert (workspace / f"new/{loser}").exists()
    assert list((tmp_path / "tmp").iterdir()) == []


async def test_every_kind_of_change_arrives_exactly_and_the_original_is_out_of_reach(workspace, tmp_path):
    commit(workspace, {"gone": "1\n", "run.sh": "true\n", "becomes/a/file": "1\n", "latin": b"caf\xe9\r\n", "dir": "1"})
    before = tree(workspace)
    shutil.copytree(workspace, other := tmp_path / "other", symlinks=True)
    script = (
        "rm -r gone becomes dir; echo now > becomes; mkdir dir; echo x > dir/in; chmod +x run.sh; ln -s run.sh link; "
        r"printf '\0\1' > binary; printf 'th\xe9\r\n' >> latin; echo x > 'tab	and ñ'; : > empty"
    )
    escape = call("bash", command=f"{script}; echo x > {workspace}/escaped")
    crew, events = Crew([task("one", isolated=True)], {"one": [escape]}), []
    async with Agent.from_project(workspace, model=crew, tools=["+task"], approver=lambda _: False) as agent:
        agent.subscribe(events.append)
        crew.scripts["one"].append(call("bash", command=script))
        await agent.run(PARENT)
        after = tree(workspace)
        await agent.history.go(await agent.history.plan_undo())
    git(other, "apply", next(event.patch for event in events if event.type == "child_end"))
    assert after == tree(other)
    assert sorted(after) == ["becomes", "binary", "dir/in", "empty", "latin", "link", "run.sh", "tab\tand ñ"]
    assert (after["latin"][0], after["link"], after["run.sh"][1]) == (b"caf\xe9\r\nth\xe9\r\n", "run.sh", True)
    assert tree(workspace) == before


async def test_work_that_is_refused_fails_or_is_stopped_is_kept(workspace):
    """Without a journal, the session's own folder goes with it, and the patches have to outlast that."""
    commit(workspace, {"a": "1\n", "large": b"0" * (11 << 20)})

    def write(name):
        return call("write", path=name, content="kept\n")

    async def stop(_):
        agent.abort()
        await asyncio.Event().wait()

    children = {
        "refused": [[write("fine"), write("locked")]],
        "fails": [write("b"), ModelError("the provider is down")],
        "too large": [call("bash", command="echo kept > large")],
        "stopped": [write("c"), stop],
    }
    crew = Crew([[task(name, isolated=True) for name in list(children)[:3]], task("stopped", isolated=True)], children)
    rules = {"policy": {"deny": [f"write({workspace}/locked)"]}}
    async with Agent(crew, workspace=workspace, tools=["+task"], settings=rules) as agent:
        events = [event async for event in agent.stream(PARENT)]
    assert (events[-1].status, events[-1].changed) == ("aborted", [])
    reports = [event.text for event in events if event.type == "tool_result" and event.name == "task"]
    notices = [event.text for event in events if event.type == "notice"]
    kept = [event.patch for event in events if event.type == "child_end"]
    assert all(any(path in text for text in reports) and any(path in text for text in notices) for path in kept)
    assert all(part in "".join(reports) for part in ("is denied by the rule", "the provider is down", "No patch could"))
    for path in kept:
        if os.path.isdir(path):
            assert Path(path, "large").read_text() == "kept\n"
        else:
            git(workspace, "apply", path)
    assert sorted(tree(workspace)) == ["a", "b", "c", "fine", "large", "locked"]


def test_what_a_killed_process_left_in_a_copy_comes_back_as_a_patch(workspace, provider, tmp_path):
    commit(workspace, {"a": "1\n", "gone": "1\n", ".gitignore": "ignored\n"})
    put(workspace, {"a": "uncommitted\n"})
    provider.play(
        Call("task", {"prompt": "Edit.", "isolated": True}),
        [Call("bash", {"command": "echo more >> a; rm gone"}), Call("write", {"path": "ignored", "content": "x"})],
        Hold(),
        "Forked.",
        "Resumed.",
        "Again.",
    )
    with start_rienda(workspace, "--tools", "+task", "-p", "Go.") as running:
        wait_until(lambda: len(provider.requests) == 3)
        (session,) = tmp_path.rglob("sessions/*.jsonl")
        assert "cut short" not in rienda(workspace, "--fork", session.stem, "-p", "Hello.").stderr
        running.kill()
    done = rienda(workspace, "--session", session.stem, "-p")
    patch = done.stderr.partition("kept in ")[2].split("\n")[0]
    assert (done.code, done.stdout) == (0, "Resumed.\n")
    assert any(patch in text for text in provider.requests[-1].user_texts)
    git(workspace, "apply", patch)
    assert [(name, data) for name, (data, _) in sorted(tree(workspace).items())][1:] == [
        ("a", b"uncommitted\nmore\n"),
        ("ignored", b"x"),
    ]
    assert list(tmp_path.glob("tmp/rienda-copy-*")) == []
    assert "cut short" not in rienda(workspace, "--session", session.stem, "-p", "More.").stderr


async def test_a_patch_waits_for_the_copy_that_a_sibling_is_making(workspace, monkeypatch):
    commit(workspace, {"a": "old\n", "b": "old\n"})
    half_copied, may_go_on, copy_file = asyncio.Event(), threading.Event(), copier._copy_file
    loop, copied = asyncio.get_running_loop(), []

    def stalling(name, *arguments):
        copy_file(name, *arguments)
        copied.append(name)
        if len(copied) == 3:  # the first file of the second copy
            loop.call_soon_threadsafe(half_copied.set)
            may_go_on.wait(20)

    def setup(api):
        async def both() -> str:
            async with api.child("writer", isolated=True) as writer, api.child("reader", isolated=True) as reader:
                await writer.run("writer")
                reading = asyncio.create_task(reader.run("reader"))
                await half_copied.wait()
                await asyncio.gather(writer.apply(), reading)
            return "Done."

        api.add_tool(both)
        api.on("event", lambda e: e.type == "call_start" and e.name == "patch" and loop.call_soon(may_go_on.set))

    monkeypatch.setattr(copier, "_copy_file", stalling)
    writes = [call("write", path=name, content="new\n") for name in "ab"]
    crew = Crew([call("both")], {"writer": [writes], "reader": [[call("read", path=name) for name in "ab"]]})
    played = await work(workspace, crew, ["read", "write"], extensions=[setup])
    assert (crew.results("reader"), played.result.changed) == (["old\n", "old\n"], ["a", "b"])


async def test_with_no_sandbox_a_write_in_the_original_is_foretold_and_listed(workspace):
    crew = Crew([task("one", isolated=True)], {"one": [call("bash", command=f"touch {workspace}/escaped")]})
    played = await work(workspace, crew, settings={"sandbox": {"tier": "off"}})
    assert played.result.changed == ["escaped"]
    assert any("its commands can write in the original" in notice for notice in played.notices)


async def test_no_patch_is_applied_once_the_parent_has_turned_read_only(workspace):
    def switch(_):
        agent.set_mode("read-only")
        return "Written."

    crew = Crew([task("one", isolated=True)], {"one": [call("write", path="a", content="x"), switch]})
    async with Agent(crew, workspace=workspace, tools=["+task"]) as agent:
        await agent.run(PARENT)
    assert tree(workspace) == {}
    assert all(part in crew.results()[0] for part in ("read-only", "are kept in"))


async def test_a_copy_is_prepared_and_has_no_tool_that_writes_elsewhere(workspace):
    commit(workspace, {".gitignore": "built\n"})

    def deploy() -> str:
        return "deployed"

    crew = Crew([task("one", isolated=True)], {"one": [call("read", path="built")]})
    await work(workspace, crew, ["+task", deploy], settings={"workspace": {"setup": "echo ready > built"}})
    assert crew.results("one") == ["ready\n"]
    assert "deploy" not in crew.seen_by("one").tools
    assert crew.results() == ["Done: one\n[No file was changed.]"]

    crew = Crew([task("one", isolated=True)], {"one": [call("read", path="built")]})
    await work(workspace, crew, settings={"workspace": {"setup": "echo no npm; false"}})
    assert "did not finish (error): workspace.setup" in crew.results()[0]
    assert "no npm" in crew.results()[0]
