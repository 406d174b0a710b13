import base64
import json

import pytest
from support.project import put, rienda_here
from support.provider import Say

from rienda.harness.project import Project
from rienda.state.journal import Journal
from rienda.state.summaries import summaries


def message(role, content, **fields):
    return {"type": "message", "message": {"role": role, "content": content, **fields}}


def reply(*blocks, stop="stop"):
    usage = {"input": 10, "output": 2, "cost": {"total": 0.5}}
    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return message("assistant", blocks, provider="anthropic", model="scripted", stopReason=stop, usage=usage)


def session(workspace, *entries, version=3):
    """Each entry follows the one before, unless it names a parent. Their ids count from 0."""
    links = [{"id": str(n), "parentId": str(n - 1) if n else None} if version > 1 else {} for n in range(len(entries))]
    header = {"type": "session", "version": version, "id": "pi", "cwd": str(workspace)}
    return "".join(json.dumps(line) + "\n" for line in [header, *map(dict.__or__, links, entries)])


def resumed(workspace, provider, text):
    put(workspace.parent, {"pi.jsonl": text})
    done = rienda_here(workspace.parent, "import", "pi.jsonl", "--json")
    provider.play(Say("Going on."))
    run = rienda_here(workspace, "--session", done.end["session"], "--model", "anthropic/scripted", "-p", "And now?")
    assert run.stdout == "Going on.\n", run.stderr
    return done, provider.requests[-1]


READ = {"type": "toolCall", "id": "call|1", "name": "read", "arguments": {"path": "a"}}
THOUGHT = {"type": "thinking", "thinking": "hmm", "thinkingSignature": "signed"}
IMAGE = {"type": "image", "data": base64.b64encode(b"pixels").decode(), "mimeType": "image/png"}


def test_the_active_branch_resumes_as_pi_would_send_it(workspace, provider):
    text = session(
        workspace,
        message("user", [{"type": "text", "text": "Fix it."}, IMAGE]),
        reply("abandoned"),
        {"type": "branch_summary", "summary": "a dead end", "parentId": "0"},
        reply(THOUGHT, READ, stop="toolUse"),
        message("toolResult", "first", toolCallId="call|1", toolName="read"),
        reply(READ, stop="toolUse"),
        message("toolResult", "long", toolCallId="call|1", toolName="read"),
        reply(READ, stop="aborted"),
        message("user", "hidden"),
        message("bashExecution", None, command="ls", output="a", exitCode=0),
        message("bashExecution", None, command="private", output="", excludeFromContext=True),
        {"type": "context_edit", "targetId": "8", "replacement": None},
        {"type": "context_edit", "targetId": "6", "replacement": {"content": "short"}},
        {"type": "session_info", "name": "The cart"},
        {"type": "from_the_future"},
    )
    done, request = resumed(workspace, provider, "\ufeff" + text.replace("\n", "\r\n") + '{"type": "mess')
    assert done.end["lost"] == ["line 17 is damaged"]
    assert request.is_paired
    assert list(request.results.values()) == ["first", "short"]
    sent = json.dumps(request.body["messages"])
    assert all(part in sent for part in ("Fix it.", IMAGE["data"], "a dead end", "$ ls", "And now?"))
    assert not any(part in sent for part in ("abandoned", "hidden", "private", "signed"))
    store = Project.find(workspace).store
    assert summaries(store)[0].name == "The cart"
    journal = Journal.open(store.sessions()[0], write=False)
    assert len(journal.parents()) == len(journal.lineage(journal.head)) + 1
    journal.close()


@pytest.mark.parametrize(("version", "pointer"), [(3, {"firstKeptEntryId": "2"}), (1, {"firstKeptEntryIndex": 3})])
def test_a_compaction_stands_in_for_what_it_replaced(workspace, provider, version, pointer):
    entries = [message("user", "old"), reply("older"), {"type": "model_change"}, message("user", "kept"), reply("Yes.")]
    text = session(workspace, *entries, {"type": "compaction", "summary": "gist", **pointer}, version=version)
    _, request = resumed(workspace, provider, text)
    assert [text.split()[-1] for text in request.user_texts] == ["gist", "kept", "now?"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("notes", "not a Pi session"), (session("/", version=9), "format 9"), (session("/"), "holds no messages")],
)
def test_another_file_is_refused(workspace, text, cause):
    put(workspace, {"pi.jsonl": text})
    done = rienda_here(workspace, "import", "pi.jsonl")
    assert (done.code, cause in done.stderr) == (2, True)
    assert not Project.find(workspace).store.sessions()


def test_a_usage_figure_that_is_no_count_is_left_out(workspace, provider):
    text = session(workspace, message("user", "Hello."), reply("Hi.")).replace('"input": 10', '"input": 1e999')
    _, request = resumed(workspace, provider, text)
    assert "Hi." in json.dumps(request.body["messages"])
