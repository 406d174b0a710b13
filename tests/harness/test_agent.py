"""The Python API."""

import asyncio
import io
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import pydantic
import pytest
from msgspec import Meta
from PIL import Image
from support.project import play, put

import rienda
from rienda import Agent, RunFailed, ToolError, UsageError, tool
from rienda.testing import ScriptedModel, call


@dataclass
class Finding:
    file: str
    line: int


class Review(pydantic.BaseModel):
    title: str
    findings: list[Finding]


def test_every_public_name_loads():
    assert [name for name in rienda.__all__ if not hasattr(rienda, name)] == []


async def test_a_bare_agent_takes_nothing_from_its_surroundings_and_leaves_nothing(workspace, home, monkeypatch):
    put(workspace, {"AGENTS.md": "Speak Latin.", "harness.toml": "not even TOML"})
    monkeypatch.chdir(workspace)
    bare, working = await play(None), await play(workspace, call("bash", command="seq 99999 | tee numbers"))
    assert (bare.model.requests[0].system, bare.model.requests[0].tools, bare.result.sandbox) == ("", [], None)
    assert working.model.requests[0].tools == ["read", "write", "edit", "bash"]
    assert "Latin" not in working.model.requests[0].system
    assert (list(Path(tempfile.gettempdir()).iterdir()), (home / ".rienda").exists()) == ([], False)


async def test_runs_share_a_conversation_and_a_journal_resumes_it(tmp_path):
    async with Agent(ScriptedModel("one", "two"), journal=tmp_path / "chat.jsonl") as agent:
        await agent.run("first")
        await agent.run("second")
    run = await play(None, journal=tmp_path / "chat.jsonl")
    assert [message.text for message in run.model.requests[0].messages] == [
        "first",
        "one",
        "second",
        "two",
        "Do the task.",
    ]


async def test_a_stream_gives_deltas_and_entries_and_ends_with_the_result():
    run = await play(None)
    assert [event.type for event in run.events] == ["run_start", "user", "text_delta", "assistant", "run_end"]


async def test_leaving_a_stream_early_aborts_the_run():
    async def never(_):
        await asyncio.Event().wait()

    ended = []
    async with Agent(ScriptedModel(never, "Next.")) as agent:
        agent.subscribe(lambda event: event.type == "run_end" and ended.append(event.status))
        async for event in agent.stream("Go."):
            if event.type == "user":
                await asyncio.sleep(0.05)
                break
        assert (await agent.run("Again.")).text == "Next."
    assert ended == ["aborted", "unverified"]


async def test_an_image_can_be_attached_and_a_broken_one_is_refused():
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
    async with Agent(model := ScriptedModel("A square.")) as agent:
        with pytest.raises(UsageError, match="damaged"):
            await agent.run("Look.", images=[picture.getvalue()[:40]])
        await agent.run("Look.", images=[picture.getvalue()])
    assert [image.media_type for image in model.requests[0].messages[0].images] == ["image/png"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tools": ["read"]}, "read needs a workspace"),
        ({"checks": ["true"]}, "a check needs a workspace"),
        ({"tools": "read"}, "lists, not strings"),
        ({"workspace": "/no/such/folder"}, "is not a folder"),
        ({"workspace": ".", "checks": [" "]}, "a check is empty"),
        ({"workspace": ".", "tools": ["read", tool(name="read")(lambda: "")]}, "two tools are named 'read'"),
    ],
)
async def test_options_that_make_no_agent_are_refused(options, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        await Agent(ScriptedModel(), **options).run("Go.")


class TestTools:
    def test_the_schema_comes_from_the_signature(self):
        @tool
        def report(
            title: Annotated[str, Meta(description="Short.")], at: list[Finding], level: Literal["a", "b"] | None = None
        ):
            """Files a report."""

        finding = {"file": {"type": "string"}, "line": {"type": "integer"}}
        schema = report.spec.parameters
        schema["properties"]["at"]["items"].pop("description", None)
        assert (report.spec.name, report.spec.description, schema["required"]) == (
            "report",
            "Files a report.",
            ["title", "at"],
        )
        assert schema["properties"] == {
            "title": {"type": "string", "description": "Short."},
            "at": {"type": "array", "items": {"type": "object", "properties": finding, "required": ["file", "line"]}},
            "level": {"enum": ["a", "b"]},
        }

    async def test_arguments_arrive_typed_and_results_go_back_as_json(self):
        @tool
        def after(finding: Finding, by: int = 1) -> Finding:
            return Finding(finding.file, finding.line + by)

        steps = call("after", finding={"file": "a", "line": "2"}, by=None), call("after", finding={"file": "a"})
        run = await play(None, *steps, tools=[after])
        assert run.texts[0] == '{"file":"a","line":3}'
        assert run.texts[1].startswith("Not run: invalid arguments (Object missing required field `line`")
        assert after(Finding("b", 1)) == Finding("b", 2)

    async def test_failures_floods_and_hangs_are_the_engines_to_handle(self):
        async def trouble(kind: str) -> str:
            if kind == "hang":
                await asyncio.Event().wait()
            if kind == "flood":
                return "x" * 10**6
            raise {"polite": ToolError("Try later."), "crash": KeyError("k"), "own": TimeoutError("db")}[kind]

        steps = [call("trouble", kind=kind) for kind in ("polite", "crash", "own", "hang", "flood")]
        run = await play(None, steps, tools=[trouble], settings={"limits": {"command_seconds": 0.1}})
        assert run.texts[:4] == [
            "Try later.",
            "KeyError: 'k'",
            "TimeoutError: db",
            "[Timed out after 0.1 s, and was stopped.]",
        ]
        assert (len(run.texts[4]) <= 20 << 10, "were not saved" in run.texts[4]) == (True, True)

    async def test_read_only_tools_run_together(self):
        both = asyncio.Barrier(2)

        @tool(read_only=True)
        async def meet(name: str) -> str:
            await both.wait()
            return name

        assert sorted((await play(None, [call("meet", name="a"), call("meet", name="b")], tools=[meet])).texts) == [
            "a",
            "b",
        ]

    def test_a_signature_that_json_cannot_describe_is_refused(self):
        with pytest.raises(UsageError, match="rest cannot be passed by name"):
            tool(name="gather")(lambda *rest: "")


class TestTypedAnswers:
    @pytest.mark.parametrize(
        ("kind", "text", "value"),
        [
            (Finding, '{"file": "a.py", "line": 3}', Finding("a.py", 3)),
            (Finding, 'Here it is:\n```json\n{"file": "a.py", "line": 3}\n```\nAnything else?', Finding("a.py", 3)),
            (list[Finding], 'I found [{"file": "a.py", "line": 3}].', [Finding("a.py", 3)]),
            (bool, "false", False),
            (Review, '{"title": "Fine", "findings": []}', Review(title="Fine", findings=[])),
        ],
    )
    async def test_the_value_is_validated(self, kind, text, value):
        async with Agent(ScriptedModel(text)) as agent:
            assert await agent.run("Look.", output=kind) == value

    async def test_a_wrong_answer_goes_back_with_its_fault(self):
        async with Agent(model := ScriptedModel('{"file": "a.py"}', '{"file": "a.py", "line": 3}')) as agent:
            assert await agent.run("Look.", output=Finding) == Finding("a.py", 3)
        assert '"required":["file","line"]' in model.requests[0].messages[-1].text
        assert "missing required field `line`" in model.requests[1].messages[-1].text

    async def test_retries_are_bounded(self):
        async with Agent(model := ScriptedModel(*["No."] * 9)) as agent:
            with pytest.raises(RunFailed, match="not valid after 3 attempts"):
                await agent.run("Look.", output=Finding)
        assert len(model.requests) == 3

    async def test_a_valid_answer_does_not_override_a_check(self, workspace):
        async with Agent(ScriptedModel(*["true"] * 3), workspace=workspace, checks=["false"]) as agent:
            with pytest.raises(RunFailed) as failure:
                await agent.run("Is it fixed?", output=bool)
        assert failure.value.result.status == "failed"


async def test_a_persons_command_reaches_the_model_after_the_session_was_closed(workspace, tmp_path):
    model = ScriptedModel("One.", "Two.")
    async with Agent(model, workspace=workspace, journal=tmp_path / "journal") as agent:
        await agent.run("First.")
        await agent.shell("echo mine")
    async with agent:
        await agent.run("Second.")
    assert [message.text for message in model.requests[-1].messages[2:]] == ["I ran:\n$ echo mine\nmine\n", "Second."]


async def test_an_image_needs_no_words():
    Image.new("RGB", (4, 4)).save(data := io.BytesIO(), "PNG")
    async with Agent(model := ScriptedModel("A square.")) as agent:
        await agent.run(images=[data.getvalue()])
    assert len(model.requests[0].messages[0].images) == 1
