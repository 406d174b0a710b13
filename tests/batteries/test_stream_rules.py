import json
import random
import re

import pytest
from support.project import play_project, put
from support.provider import Call, Hold, Say, chat_frames, messages_frames

from rienda import Agent
from rienda.batteries.stream_rules.automaton import MATCHED, Pattern
from rienda.batteries.stream_rules.strings import Strings
from rienda.core.front_matter import split
from rienda.testing import Price, Reply, ScriptedModel, call


def rule(pattern, text="Use logging.", scope=""):
    return f"---\npattern: {pattern}\nscope: {scope}\n---\n{text}\n"


def cut(text, chance):
    ends = sorted(chance.randint(0, len(text)) for _ in range(chance.randint(0, 6)))
    return [text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True)]


def test_it_agrees_with_re_however_the_text_is_split():
    chance = random.Random(7)

    def expression(depth):
        atoms = ["a", "b", "É", ".", r"\w", r"\s", r"\D", "[^a]", "[a-c1]", r"[^\Wb]", r"\n"]
        atoms += (
            [f"({expression(depth - 1)}|{expression(depth - 1)})", f"(?i:{expression(depth - 1)})"] if depth else []
        )
        repeats, edges = ["", "", "", "*", "+?", "?", "{2}", "{1,2}"], ["", "", "", "", "^", "$", r"\b", r"\B", r"\Z"]
        return "".join(
            chance.choice(atoms) + chance.choice(repeats) + chance.choice(edges) for _ in range(chance.randint(1, 3))
        )

    outcomes = set()
    for source in (chance.choice(["", "(?s)"]) + expression(1) + chance.choice("ab.") for _ in range(300)):
        pattern = Pattern(source)
        for text in ("".join(chance.choices("abA1 \néÉ", k=chance.randint(1, 9))) for _ in range(10)):
            state = pattern.start
            for piece in cut(text, chance):
                state = state if state is MATCHED else pattern.advance(state, piece)
            matched = state is MATCHED or pattern.advance(state, "", last=True) is MATCHED
            assert matched == bool(re.search(source, text, re.MULTILINE)), (source, text)
            outcomes.add(matched)
    assert outcomes == {True, False}


def test_arguments_are_decoded_however_they_are_split():
    chance = random.Random(7)
    for _ in range(300):
        a, b, c = ("".join(chance.choices('a"\\\n{[,:é😀u', k=chance.randint(0, 6))) for _ in range(3))
        text = json.dumps({"a": a, "n": 1, "e": [{"b": b}, {}], "c": [c, c]}, ensure_ascii=chance.random() < 0.7)
        strings, values, value = Strings(), [], ""
        for key, stretch, last in (found for piece in cut(text, chance) for found in strings.feed(piece)):
            value += stretch
            if last:
                values, value = [*values, (key, value)], ""
        assert values == [("a", a), ("b", b), ("c", c), ("c", c)]


@pytest.mark.parametrize("written", [r"a  \bc\n", r"'a  \bc\n'", r'"a  \\bc\n"  # why', r"a  \bc\n # why"])
def test_a_pattern_keeps_its_blanks_and_escapes(written):
    assert split(rule(written))[0]["pattern"] == r"a  \bc\n"


async def test_a_match_stops_the_reply_before_any_call_is_billed_and_is_bounded(workspace, home):
    put(workspace, {".rienda/rules/print.md": rule(r"""'^print\("'""", scope="[write, edit]"), "old.py": 'print("a")'})
    put(home, {".rienda/rules/sorry.md": rule("(?i)i apologi[sz]e$", "Do not apologise.", "text")})
    printing = Reply(
        "", [call("write", path="first", content=""), call("write", path="a.py", content='x\nprint("a")')], piece=1
    )
    removing = call("edit", path="old.py", edits=[{"old": 'print("a")', "new": "pass"}])
    sorry = Reply("I APOLOGISE", piece=2)
    model = ScriptedModel(printing, Reply('print("a")', [removing]), sorry, sorry, sorry, price=Price(1.0, 1.0))
    async with Agent.from_project(workspace, model=model) as agent:
        events = [event async for event in agent.stream("Go.")]
    result, voided = events[-1], [event for event in events if event.type == "request_failed"]
    assert (result.changed, result.turns, result.text) == (["old.py"], 2, "I APOLOGISE")
    assert [event.error for event in voided] == [
        "The rule print matched a call of write",
        *["The rule sorry matched the text"] * 2,
    ]
    assert [message.text.rpartition("\n")[2] for message in model.requests[1].messages] == ["Go.", "Use logging."]
    kept = sum(event.usage.cost for event in events if event.type == "assistant")
    assert all(event.usage.input and event.usage.output for event in voided)
    assert result.usage.cost == pytest.approx(kept + sum(event.usage.cost for event in voided))
    assert any(event.type == "notice" and "stops no more" in event.text for event in events)


@pytest.mark.parametrize(("model", "frames"), [("openai", chat_frames), ("anthropic", messages_frames)])
async def test_the_connection_is_closed_in_the_middle_of_the_arguments(workspace, provider, model, frames):
    put(workspace, {".rienda/rules/force.md": rule("--force")})
    held = Hold(frames(Say(calls=[Call("bash", '{"command": "git push \\u002d-force origin')]))[:3])
    provider.play(held, "I will not.")
    async with Agent.from_project(workspace, model=f"{model}/scripted") as agent:
        assert (await agent.run("Push.")).text == "I will not."
        assert held.hung_up.wait(20)


async def test_a_projects_patterns_cannot_hang_the_host_and_bad_rules_are_named(workspace):
    rules = {
        "backtracks": (rule("(a+)+$x"), None),
        "explodes": (rule("a[ab]{300}c"), "too much work"),
        "huge": (rule("((){9999}){9999}x"), "too large"),
        "looks": (rule("(?<!a)b"), "look-around"),
        "broken": (rule("(a"), "not a regular expression"),
        "empty": (rule("a*"), "empty text"),
        "plain": ("Be good.", "no pattern"),
        "misspelt": ("---\npatern: a\n---\nNo.", "'patern'"),
    }
    put(workspace / ".rienda/rules", {f"{name}.md": text for name, (text, _) in rules.items()})
    text = "a" * 5000 + "".join(random.Random(7).choices("ab", k=5000))
    played = await play_project(workspace, Reply(text, piece=50))
    assert played.result.text == text
    assert len(played.notices) == 7
    for name, (_, cause) in rules.items():
        assert cause is None or any(f"{name}.md" in notice and cause in notice for notice in played.notices), name
