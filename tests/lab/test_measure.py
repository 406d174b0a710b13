import json
import re
import sys
from pathlib import Path

import pytest
from lab.stand_ins import CHECK, FIX, PRICE, shell
from support.project import commit, put, rienda
from support.provider import Call, Say

from rienda.cli import measure
from rienda.core.errors import UsageError
from rienda.lab.ablation import ablate
from rienda.lab.comparison import with_comparisons
from rienda.lab.loading import build_experiment, read_experiment
from rienda.lab.outcome import Outcome, Results
from rienda.lab.report import table
from rienda.lab.starts import lay_out
from rienda.lab.study import Study

EXAMPLES = Path(__file__).parents[2] / "examples/lab"
TASK = f'[[tasks]]\nname = "price"\nprompt = "Make it 2."\ncheck = "{CHECK}"\n'
SOLUTION = """

def missing_for_free_shipping(subtotal):
    return round(FREE_FROM - subtotal, 2) if shipping_cost(subtotal) else 0
"""


@pytest.fixture
def run(workspace, monkeypatch, capsys):
    """The command, in this process: SciPy takes a second to import."""
    commit(workspace, PRICE)
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("CI", "true")
    monkeypatch.setattr(measure, "collect_garbage_again", lambda: None)
    return lambda *arguments: (measure.main(list(arguments)), capsys.readouterr().out)


@pytest.mark.exhaustive
def test_the_shop_example_runs_with_one_command(provider, home):
    def model(request):
        """It makes the change with any roster; without `edit` it adds a helper, and with `grep` it forgets to round."""
        tools = {tool["function"]["name"] for tool in request.body["tools"]}
        code = (
            SOLUTION.replace(", 2)", ", 20)")
            if "grep" in tools
            else SOLUTION + "def check(): ...\n" * ("edit" not in tools)
        )
        return "Done." if request.results else Call("bash", {"command": f"cat >> shop/shipping.py <<'E'\n{code}E"})

    provider.play(*[model] * 18)
    done = rienda(home, "measure", EXAMPLES / "rosters.toml", "--json", "--out", "out")
    assert done.code == 0, done.stderr
    results = json.loads(done.stdout)
    assert results == json.loads((home / "out/results.json").read_text())
    seen = [(t["variant"], t["passed"], t["patterns"]) for t in results["trials"]]
    assert sorted(seen) == sorted([("four", True, []), ("minimal", True, ["refactor"]), ("seven", False, [])] * 3)
    expected = {"task": "free-shipping", "changed": ["shop/shipping.py"], "turns": 2, "calls": 1, "tokens": 220}
    expected |= {"cost": pytest.approx(0.00028), "model": "openai/scripted", "sandbox": "bubblewrap"}
    assert all({key: trial[key] for key in expected} == expected for trial in results["trials"])
    assert {(c["variant"], c["verdict"]) for c in results["comparisons"]} == {
        (v, "inconclusive") for v in ("minimal", "seven")
    }
    links = re.findall(r'href="([^#"]+)"', (home / "out/report.html").read_text())
    assert len(links) == 27
    assert all((home / "out" / link).is_file() for link in links)
    assert "[9/9]" in done.stderr
    assert not (home / ".rienda/projects").exists()


def test_flags_alone_under_a_cap_that_rienda_keeps(run, provider):
    provider.play(*[Say("Done.", tokens=(100, 2000))] * 6)
    code, printed = run("-p", "@me: -x", "--check", CHECK, "--tools", "-edit", "--tools", "", "--max-cost", "0.0163")
    assert (code, len(provider.requests), provider.requests[0].user_texts) == (4, 2, ["@me: -x"])
    assert sorted(len(request.body.get("tools", ())) for request in provider.requests) == [0, 3]
    assert "2 of 6 trials judged: the spend cap of $0.0163 was reached" in printed
    assert "no sandbox" not in printed  # with no tools, rienda starts none because it needs none


def test_a_cost_lets_a_model_with_no_price_run_under_a_cap(run, provider, workspace):
    provider.play("Done.")
    put(workspace, {"lab.toml": f'repeats = 2\nusd = 0.1\n{TASK}[variants.a]\nmodel = "openai/new"\ncost = 0.1'})
    code, printed = run("lab.toml", "--json")
    assert (code, [(t["error"], t["cost"]) for t in json.loads(printed)["trials"]]) == (4, [(None, 0.1)])


def test_a_baseline_from_another_checkout_has_the_same_tasks(tmp_path):
    described = []
    for name, mode in (("here", 0o644), ("there", 0o664)):
        put(folder := tmp_path / name, {"checks.py": "", "held/test_a.py": ""})
        (folder / "held/test_a.py").chmod(mode)
        talk = {"name": "talk", "checks": "checks.py", "turns": [{"say": "Hi.", "max_words": 9}]}
        code = {"name": "code", "prompt": "Go.", "check": "true", "judge_files": "held"}
        described.append(Study(build_experiment({"tasks": [talk, code]}, folder), {}, {}).description())
    earlier = Results(date="", rienda="", experiment=described[0], settings={}, planned=0, spent=0, trials=[])
    assert earlier.same_tasks(described[1]) == {"talk", "code"}


def test_a_comparison_on_part_of_the_tasks_says_so():
    trials = [Outcome(task="t", variant=name, repeat=n, passed=name == "b") for name in "ab" for n in range(4)]
    experiment = {"tasks": [{"name": "t"}, {"name": "u"}], "variants": {"a": {}, "b": {}}, "repeats": 4}
    results = Results(date="", rienda="", experiment=experiment, settings={}, planned=16, spent=0, trials=trials)
    assert "b is compared on only 1 of 2 tasks" in table.render(with_comparisons(results))


def test_wrong_arguments_of_a_variant_stop_the_experiment(run, provider):
    with pytest.raises(UsageError, match="variant 'typo' cannot run: there is no tool named 'raed'"):
        run("-p", "Go.", "--check", CHECK, "--variant", "typo=--tools raed", "-j", "1")


def test_against_fails_only_on_a_real_regression(run, workspace, home):
    def experiment(script, repeats):
        put(
            workspace,
            {"lab.toml": f'repeats = {repeats}\n{TASK}[variants.a]\ncommand = ["sh", "-c", "{script}"]\ncost = 0'},
        )
        return "lab.toml"

    good = home / "good"
    assert run(experiment(FIX, 5), "--out", str(good))[0] == 0
    with pytest.raises(UsageError, match="needs a budget"):
        run(experiment("true", 1), "--against", str(good))
    assert run(experiment("true", 1), "--against", str(good), "--max-cost", "1")[0] == 0
    code, printed = run(experiment("true", 3), "--against", str(good), "--max-cost", "1", "--out", str(home / "bad"))
    assert (code, bool(re.search(r"a +passed +-100 pt .* worse", printed))) == (3, True)
    assert run(str(good), "--against", str(home / "bad/results.json"))[0] == 0
    put(workspace, {"lab.toml": "usd = 1\n" + TASK.replace("it 2", "it 3") + "[variants.a]"})
    with pytest.raises(UsageError, match="no unchanged task"):
        run("lab.toml", "--against", str(good))
    put(good, {"results.json": '{"version": 2}'})
    with pytest.raises(UsageError, match="is in format 2"):
        run(str(good))


@pytest.mark.parametrize(("module", "extra"), [("scipy", "lab"), ("distributed", "cluster")])
def test_a_missing_extra_is_named_first(run, monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UsageError, match=f"rienda install --extra {extra}"):
        run("none.toml", "--scheduler", "unused")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there is no task"),
        (f"repeat = 2\n{TASK}", "unknown key 'repeat'; did you mean 'repeats'"),
        (f"repeats = 0\n{TASK}", "repeats: Expected `int` >= 1"),
        (f"repeats = 999999999\n{TASK}", "more than 100,000 trials"),
        (f"usd = nan\n{TASK}", "usd: Expected"),
        (TASK.replace("check", "chek"), "task 1: unknown key 'chek'"),
        (TASK.replace(CHECK, " "), "a check that can fail"),
        (TASK.replace('"price"', '""'), "name: Expected a name of 1 to 100"),
        (TASK * 2, "a name of its own"),
        (f'{TASK}repo = "nowhere"', "'nowhere' is not a folder"),
        (f'{TASK}scope = ["!tests"]', "cannot be negated"),
        (f'{TASK}[patterns]\nx = "("', "patterns.x is not a regular expression"),
        (f'{TASK}[variants.a]\nargs = "--tools read"', "variant 'a': args: Expected `array`"),
        (f'{TASK}[variants.a]\nargs = ["--system-prompt", "leen.md"]', "leen.md, which does not exist"),
        (f'{TASK}[variants.a]\ncommand = ["sh", "-c", "agent {{prompt}}"]', "an argument by itself"),
        (f'{TASK}[variants.a]\nomit = ["../x"]', "not a plain path"),
        (f'{TASK}[variants.a]\nenv = {{"A=B" = ""}}', "has `=`"),
        (f'{TASK}[variants.a]\ncommand = ["no-such-agent"]', "no-such-agent, which is not installed"),
        (f'usd = 1\n{TASK}[variants.a]\ncommand = ["true"]', "does not report its cost"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(run, workspace, text, message):
    put(workspace, {"lab.toml": "\ufeff" + text.replace("\n", "\r\n")})
    with pytest.raises(UsageError, match=re.escape(message)):
        run("lab.toml")


def test_every_example_loads():
    assert len([read_experiment(path) for path in EXAMPLES.glob("*.toml") if path.name != "ruff.toml"]) >= 3


async def test_an_ablation_takes_away_one_thing_at_a_time(workspace, home, tmp_path):
    notes = "# Shop\nIntro\n## Tests\nRun:\n```\n## a comment\n```\n### Slow\nSkip.\n## Style\nTabs.\n"
    commit(workspace, {"AGENTS.md": notes, "api/CLAUDE.md": "Be brief.", ".rienda/skills/ship/SKILL.md": "Ship."})
    put(home, {"prompt.md": "# One\n1\n# Two\n2\n"})
    task = {"name": "t", "repo": "shop", "prompt": "Go.", "check": "true"}
    first = {"args": ["--tools", "-write,+ls", "--exclude-tools=bash", "--append-system-prompt=prompt.md"]}
    study = await Study.prepare(build_experiment({"tasks": [task], "variants": {"a": first}}, home))
    variants = ablate(study, ["tools", "instructions", "skills"]).experiment.variants
    assert [name.removeprefix("without ") for name in variants] == [
        *("a", "read", "edit", "ls", "prompt.md#One", "prompt.md#Two"),
        *("AGENTS.md#Tests", "AGENTS.md#Style", "api/CLAUDE.md", ".rienda/skills/ship"),
    ]
    assert variants["without edit"].flag("--exclude-tools") == "bash,edit"
    assert variants["without prompt.md#One"].carried == {"prompt.md": "# Two\n2\n"}
    for name in ("AGENTS.md#Tests", ".rienda/skills/ship"):
        lay_out(study.starts[str(workspace)], variants[f"without {name}"], str(copy := tmp_path / name[-4:]))
        left = (copy / "AGENTS.md").read_text(), (copy / ".rienda/skills/ship").exists()
        assert left == (("# Shop\nIntro\n## Style\nTabs.\n", True) if "#" in name else (notes, False))
    with pytest.raises(UsageError, match="has no tools"):
        ablate(
            study.varied(variants=build_experiment({"tasks": [task], "variants": {"a": shell("")}}, home).variants),
            ["tools"],
        )
