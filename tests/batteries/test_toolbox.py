import pytest
from support.project import play, play_project

from rienda import Output, SchemaTool
from rienda.batteries.ranking import rank
from rienda.core.text import to_json
from rienda.testing import call

SCHEMA = {"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]}


async def answer(arguments):
    valid = isinstance(arguments["title"], str)
    return f"got {arguments['title']}" if valid else Output("Invalid input", error=True)


def remote(name, description, granted=True):
    return SchemaTool(name, description, SCHEMA, answer, granted=granted)


TOOLS = [
    remote("mcp__hub__createIssue", "Opens a new issue in a repository."),
    remote("mcp__hub__list_issues", "Lists the issues of a repository."),
    remote("mcp__db__query", "Runs SQL queries against the database."),
    remote("mcp__db__drop", "Drops a table.", granted=False),
    *(remote(f"mcp__misc__thing_{n}", "Gets a thing from a repository.") for n in range(196)),
]


def servers(api):
    async def source():
        return TOOLS

    api.add_tools(source, summary="MCP servers hub, db and misc")


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("create an issue", "mcp__hub__createIssue"),
        ("listing repository issues", "mcp__hub__list_issues"),
        ("SQL query", "mcp__db__query"),
        ("mcp__misc__thing_7", "mcp__misc__thing_7"),
    ],
)
def test_ranking(query, best):
    assert rank(query, TOOLS)[0].name == best


async def test_search_describe_and_call_leave_the_prefix_as_it_is():
    played = await play(
        None,
        call("toolbox", search="open issue repository"),
        call("toolbox", describe="mcp__db__query", call="", search=""),
        call("toolbox", call="mcp__hub__createIssue", arguments={"title": "a"}),
        call("toolbox", call="mcp__hub__createIssue", arguments='{"title": "b"}'),
        call("toolbox", search=""),
        extensions=[servers],
    )
    found, described, first, second, names = (result.text for result in played.model.requests[-1].results)
    assert found.startswith(
        f"mcp__hub__createIssue: Opens a new issue in a repository.\n  arguments: {to_json(SCHEMA).decode()}"
    )
    assert found.endswith("[188 more match less well.]")
    assert described.startswith("mcp__db__query: Runs SQL")
    assert (first, second, len(names.split())) == ("got a", "got b", 200)
    (prefix,) = played.of("prefix")
    assert [tool.name for tool in prefix.tools] == ["toolbox"]


async def test_its_schema_is_small_however_much_is_behind_it():
    def many(api):
        for tool in TOOLS:
            api.add_tool(tool, declared=False)

    (prefix,) = (await play(None, extensions=[many, servers])).of("prefix")
    assert len(to_json(prefix.tools)) <= 700


async def test_mistakes_teach_and_the_gate_still_decides():
    played = await play(
        None,
        call("toolbox", call="mcp__db__query"),
        call("toolbox", call="mcp__db__query", arguments={"title": 3}),
        call("toolbox", call="create_issue"),
        call("toolbox"),
        call("toolbox", call="mcp__db__drop", arguments={"title": "users"}),
        extensions=[servers],
    )
    missing, wrong, unknown, empty, asked = results = played.model.requests[-1].results
    assert all(result.error for result in results)
    assert all(to_json(SCHEMA).decode() in result.text for result in (missing, wrong))
    assert "The nearest: mcp__hub__createIssue" in unknown.text
    assert "Give one of" in empty.text
    assert "got users" not in asked.text
    assert (played.result.status, played.result.denied[0].tool) == ("blocked", "mcp__db__drop")


async def test_it_is_declared_only_with_something_behind_it(workspace):
    assert (await play_project(workspace)).model.requests[0].tools == ["read", "write", "edit", "bash"]
    assert (await play_project(workspace, tools=[], extensions=[servers])).model.requests[0].tools == []
