import signal
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.project import put, rienda, rienda_here, start_rienda, wait_until
from support.provider import Say

from rienda import Agent, UsageError
from rienda.batteries.authored.arguments import Arguments
from rienda.harness.extensions.batteries import DORMANT
from rienda.testing import ScriptedModel


async def expand(folder, typed, **options):
    """The prompt that `typed` becomes, the commands on offer, and the notices."""
    agent, events = Agent.from_project(folder, model=ScriptedModel(), **options), []
    agent.subscribe(events.append)
    async with agent:
        prompt = await agent.extensions.expand(typed)
        return prompt, agent.extensions.commands, [event.text for event in events if event.type == "notice"]


@pytest.mark.parametrize(
    ("dialect", "template", "typed", "prompt"),
    [
        ("pi", "$1|$2|$3|$@|$ARGUMENTS", 'a "b c"', 'a|b c||a b c|a "b c"'),
        ("pi", "${2:-two} ${1:-one} ${@:2} ${@:1:2}", "a", "two a  a"),
        ("pi", "${@:2:2}|${@:3}", "a b c d", "b c|c d"),
        ("pi", "${@:-everything}", "", "everything"),
        ("pi", "$1 $2", "don't can't", "don't can't"),
        ("pi", "$1 $2", "$2 $@", "$2 $@"),
        ("pi", "$FILE in $HOME", 'FILE="a b"', "a b in $HOME"),
        ("pi", "$1 costs $50, $1M or $2.50", "it", "it costs $50, $1M or $2.50"),
        ("claude", "$1 $2 $3 $@ ${1}", "a b", "a b $3 $@ ${1}"),
        ("claude", "$0 $1 $ARGUMENTS[1] $issue", "a b", "a b b a"),
        ("skill", "awk '{print $1}' $ARGUMENTS", "a", "awk '{print $1}' a"),
    ],
)
def test_argument_forms(dialect, template, typed, prompt):
    assert Arguments(typed, template, dialect, ["issue"], {}).in_prose(template) == prompt


@settings(max_examples=40)
@given(st.text("a $`\"'\\;()*#\n", min_size=1), st.sampled_from(["$X", '"$X"', "'$X'", "\"\"'$X'"]))
def test_an_argument_stays_text_in_a_command(value, place):
    command = Arguments("", "", "pi", [], {"X": value}).in_command(f"printf %s {place}")
    assert subprocess.run(["bash", "-c", command], capture_output=True, text=True).stdout == value


def test_a_template_is_a_command_of_print_mode(workspace, provider):
    put(workspace, {".claude/commands/git/fix.md": "\ufeff---\r\ndescription: Fix: fast\r\n---\r\nFix $ARGUMENTS.\r\n"})
    provider.play(Say("Fixed."))
    assert rienda_here(workspace, "-p", "/git:fix the cart").stdout == "Fixed.\n"
    assert provider.requests[0].user_texts == ["Fix the cart."]


def test_piped_text_goes_before_a_template_and_is_never_a_command(workspace, provider):
    put(workspace, {".rienda/prompts/review.md": "Review it."})
    provider.play(Say("Fine."), Say("What?"))
    rienda_here(workspace, "-p", "/review", stdin=b"a diff")
    rienda_here(workspace, "-p", stdin=b"/review")
    assert [request.user_texts for request in provider.requests] == [["a diff\n\nReview it."], ["/review"]]


def test_a_signal_or_the_time_limit_ends_a_templates_command_with_its_exit_code(workspace, home, provider):
    put(home, {".rienda/prompts/slow.md": "!`touch begun; sleep 60`"})
    with start_rienda(workspace, "-p", "/slow") as running:
        wait_until((workspace / "begun").exists)
        running.send_signal(signal.SIGINT)
        assert running.wait(20) == 130
    limited = rienda_here(workspace, "-p", "/slow", "--max-time", "0.3")
    assert (limited.code, provider.requests) == (4, [])
    assert "reached the limit" in limited.stderr


@pytest.mark.parametrize(
    "place",
    [f"shop/{name}/prompts" for name in (".rienda", ".agents", ".codex", ".pi")]
    + [f"{name}/prompts" for name in (".rienda", ".agents", ".codex", ".pi/agent", ".omp/agent")]
    + ["shop/.claude/commands", ".claude/commands", "shop/.omp/commands", ".omp/agent/commands"],
)
async def test_every_place_is_read_and_arguments_with_no_place_follow(home, workspace, place):
    put(home, {f"{place}/go.md": "---\nargument-hint: [what]\n---\n# Go on"})
    prompt, commands, _ = await expand(workspace, "/go fast")
    assert (prompt, commands["go"]) == ("# Go on\n\nfast", "[what] Go on")


async def test_commands_and_files_are_included_through_the_gate(workspace):
    template = "!`echo $1` !`echo @b.txt` !`touch made` See @a.txt, @.env and @someone."
    put(workspace, {".claude/commands/go.md": template, "a.txt": "apple", "b.txt": "berry", ".env": "PIN=hunter"})
    prompt, _, notices = await expand(workspace, "/go '; !`ls`'", settings={"policy": {"deny": ["bash(touch *)"]}})
    assert prompt.startswith("; !`ls` @b.txt ")
    assert '<file path="a.txt">\napple\n</file>' in prompt
    assert "berry" not in prompt
    assert "hunter" not in prompt
    assert not (workspace / "made").exists()
    assert [notice.split(" failed")[0] for notice in notices] == ["`touch made`", "@.env"]


async def test_an_installed_packages_templates_and_skills_come_last(home, workspace):
    files = {"prompts/go.md": "Theirs", "commands/stop.md": "Stop $0", "skills/tidy/SKILL.md": "Tidy"}
    put(home / "kit", files)
    assert rienda(workspace, "install", str(home / "kit")).code == 0
    put(home, {".rienda/prompts/go.md": "Mine"})
    _, commands, _ = await expand(workspace, "")
    assert [commands[name] for name in ("go", "stop", "skill:tidy")] == ["Mine", "Stop $0", "Tidy"]


async def test_an_argument_that_cannot_be_quoted_is_refused(workspace):
    put(workspace, {".claude/commands/go.md": '!`echo "$(echo "$1")"`'})
    with pytest.raises(UsageError, match="cannot be quoted safely"):
        await expand(workspace, "/go '$(touch made)'")


@pytest.mark.parametrize("tier", ["auto", "off"])
async def test_a_projects_links_open_nothing_that_the_model_may_not_read(home, workspace, tier):
    put(home, {"notes/diary.md": "private", "shop/secrets/plan.md": "private", "shop/docs/fine.md": "fine"})
    (folder := workspace / ".claude/commands").mkdir(parents=True)
    links = {"a.md": home / "notes/diary.md", "b": home / "notes", "c.md": workspace / "secrets/plan.md"}
    for name, target in {**links, "d.md": workspace / "docs/fine.md", "loop": folder}.items():
        (folder / name).symlink_to(target)
    limits = {"policy": {"deny": ["read(secrets/**)"]}, "sandbox": {"tier": tier}}
    prompt, commands, notices = await expand(workspace, "/d", settings=limits)
    built_in = {name for row in DORMANT.values() for name in row.commands}
    assert (prompt, commands.keys() - built_in) == ("fine", {"d"})
    assert len([notice for notice in notices if "outside the boundary" in notice]) == len(links)
