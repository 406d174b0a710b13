import asyncio
import os
import re
import subprocess

import pytest
from support.project import play, put, rienda
from support.provider import Call, Say

from rienda import Agent, tool
from rienda.batteries.codemode import script
from rienda.testing import ScriptedModel, call


async def scripts(workspace, *codes, tools=(), **options):
    """The results that the model gets."""
    steps = (call("codemode", code=code) for code in codes)
    played = await play(workspace, *steps, tools=["+codemode", *tools], **options)
    return played.model.requests[-1].results


def interpreters():
    """Those that this process started, and that have not ended."""
    rows = subprocess.run(["ps", "-A", "-o", "ppid=,stat=,comm="], capture_output=True, text=True).stdout
    return re.findall(rf"(?m)^ *{os.getpid()} +[^Z ]\S* +\S*monty$", rows)


def test_a_script_gets_whole_data_and_the_model_only_what_it_prints(workspace, provider):
    put(workspace, {"big.txt": "row\n" * 200_000})
    code = 'print(len(await read(path="big.txt")), (await bash(command="seq 100000")).count("\\n"))\n"unseen"'
    provider.play(Say(calls=[Call("codemode", {"code": code})]), Say("Done."))
    assert rienda(workspace, "--tools", "+codemode", "-p", "Count.").code == 0
    assert list(provider.requests[-1].results.values()) == ["800000 100000\n"]


async def test_undeclared_tools_are_functions_and_run_together():
    barrier = asyncio.Barrier(3)

    @tool(name="mcp__my-server__meet", read_only=True)
    async def meet(number: int):
        await barrier.wait()
        return str(number * 2)

    code = "import asyncio\nprint(await asyncio.gather(*[mcp__my_server__meet(number=n) for n in range(3)]))"
    (result,) = await scripts(None, code, extensions=[lambda api: api.add_tool(meet, declared=False)])
    assert result.text == "['0', '2', '4']\n"


async def test_a_deny_rule_stops_the_same_command_from_a_script(workspace):
    code = """
await bash(command="echo > fine")
try:
    await bash(command="touch made")
except RuntimeError as error:
    print(error)
"""
    played = await play(
        workspace,
        call("bash", command="touch made"),
        call("codemode", code=code),
        tools=["+codemode"],
        settings={"policy": {"deny": ["bash(touch *)"]}},
    )
    direct, scripted = played.model.requests[-1].results
    assert direct.error
    assert scripted.text.strip() == direct.text
    assert played.result.changed == ["fine"]


async def test_a_script_asks_for_its_calls_and_not_for_itself(workspace):
    asked = []

    def approver(request):
        asked.append(request.subject)
        return request.subject == "a"

    code = 'for name in "ab":\n    await write(path=name, content="x")'
    (result,) = await scripts(workspace, code, settings={"policy": {"mode": "ask"}}, approver=approver)
    assert (asked, result.error) == (["a", "b"], True)
    assert [(workspace / name).exists() for name in "ab"] == [True, False]


async def test_it_has_no_other_way_out_and_errors_keep_what_was_printed(tmp_path, monkeypatch):
    monkeypatch.setenv("PIN", "hunter")
    monkeypatch.setitem(script._LIMITS, "max_feed_duration_secs", 1)
    put(tmp_path, {"key": "hunter"})
    causes = {
        f"print(open('{tmp_path}/key').read())": "PermissionError",
        f"from pathlib import Path\nPath('{tmp_path}/new').write_text('x')": "PermissionError",
        "import os\nprint(os.getenv('PIN'))": "not supported",
        "import socket": "ModuleNotFoundError",
        "await codemode(code='1')": "NameError",
        "x = 'a' * 10**9": "MemoryError",
        "while True: pass": "TimeoutError",
        "while True: print('a' * 9999)": "printed more than 1 MB",
    }
    results = await scripts(None, *(f"print('began')\n{code}" for code in causes))
    for result, cause in zip(results, causes.values(), strict=True):
        assert (result.error, result.text[:6], cause in result.text) == (True, "began\n", True), result.text[-300:]
        assert "hunter" not in result.text


async def test_no_call_outlives_its_script():
    started, events = asyncio.Event(), []

    @tool(read_only=True)
    async def slow():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            events.append("stopped")

    @tool(read_only=True)
    async def broken():
        await started.wait()
        raise ValueError("no")

    code = "import asyncio\nawait asyncio.gather(slow(), broken())"
    played = await play(
        None, call("codemode", code=code), lambda _: events.append("asked") or "Done.", tools=["codemode", slow, broken]
    )
    assert events == ["stopped", "asked"]
    assert "ended before 1 of its calls" in played.texts[-1]


@pytest.mark.parametrize("how", ["abort", "limit"])
async def test_a_busy_loop_is_stopped(how):
    model = ScriptedModel(call("codemode", code="print('began')\nwhile True: pass"), "Done.")
    limits = {"limits": {"command_seconds": 2}} if how == "limit" else {}
    async with Agent(model, tools=["codemode"], settings=limits) as agent:
        async for event in agent.stream("Spin."):
            if event.type == "output_delta" and how == "abort":
                assert interpreters()
                agent.abort()
            elif event.type == "tool_result":
                assert event.text.startswith("began\n[Interrupted" if how == "abort" else "began\n[Timed out after 2 s")
        assert event.status == ("aborted" if how == "abort" else "unverified")
        async with asyncio.timeout(20):
            while interpreters():
                await asyncio.sleep(0.01)


async def test_a_script_that_rewrites_files_is_given_their_text_and_nothing_else(workspace):
    put(workspace, {"empty.py": "", "big.txt": (big := "old\n" * 300_000), "a.txt": "1\n2\n3\n"})
    codes = [f"await write(path={name!r}, content=await read(path={name!r}))" for name in ("empty.py", "big.txt")]
    part = 'print(repr(await read(path="a.txt", offset=2, limit=1)), len(await read(path="big.txt", limit=9)))'
    _, too_large, parts, binary = await scripts(workspace, *codes, part, 'await write(path="b", content=b"abc")')
    assert (workspace / "empty.py").read_text() == ""
    assert len((workspace / "big.txt").read_text()) == len(big)
    assert "big.txt is too large for one read" in too_large.text
    assert parts.text == "'2\\n' 36\n"
    assert "bytes" in binary.text
    assert not (workspace / "b").exists()
