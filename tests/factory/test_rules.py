"""The levels, the floor and the keys, as tables."""

import itertools

import msgspec
import pytest
from msgspec.structs import replace
from support.factory import FRAME

from rienda import UsageError
from rienda.apps.factory import rules
from rienda.apps.factory.exposure import LONGEST_PATCH, Diff, Exposure, Touched, judge, locked_patterns, programs_in
from rienda.apps.factory.purse import Purse
from rienda.apps.factory.results import Checks, Frame, Risk
from rienda.apps.factory.rules import LEVELS, Choice, Evidence
from rienda.apps.factory.settings import Attribution, FactorySettings, Grant
from rienda.core.tables import parse_table
from rienda.forge.hosting.contract import Actor, Ci, Comment, Issue, Label, Review

ANA, VISITOR = Actor("ana", is_person=True, may_write=True), Actor("visitor", is_person=True)
AGENT, REVIEWER = Actor("agent", may_write=True), Actor("reviewer")
RISKS = msgspec.convert(FRAME, Frame).risks
SENSITIVE = Exposure(sensitive=("login.py",))
APPROVAL = Review(REVIEWER, "new", True, "")
MERGEABLE = Evidence(
    head="new",
    author="agent",
    reviewer="reviewer",
    risks=RISKS,
    exposure=Exposure(),
    green_on="new",
    reviews=(APPROVAL,),
    label=Label("factory:merge", ANA, "new"),
)
FLOOR = {
    "nothing wrong": ({}, []),
    "no register": ({"risks": None}, ["risks"]),
    "a blank risk": ({"risks": replace(RISKS, viability=Risk("low", " "))}, ["risks"]),
    "a locked file": ({"exposure": Exposure(locked=("harness.toml",))}, ["locked"]),
    "no green": ({"green_on": None}, ["green"]),
    "green on another commit": ({"green_on": "old"}, ["green"]),
    "sensitive": ({"exposure": SENSITIVE}, ["security", "clearance"]),
    "sensitive, and no person": ({"exposure": SENSITIVE, "secure_on": "new"}, ["clearance"]),
    "sensitive, and no review": ({"exposure": SENSITIVE, "cleared_on": "new"}, ["security"]),
    "sensitive, seen earlier": (
        {"exposure": SENSITIVE, "secure_on": "old", "cleared_on": "old"},
        ["security", "clearance"],
    ),
    "sensitive, and seen": ({"exposure": SENSITIVE, "secure_on": "new", "cleared_on": "new"}, []),
    "a changed test": ({"exposure": Exposure(noticed=("test_cart.py",))}, []),
    "a draft": ({"draft": True}, ["draft"]),
    "CI pending": ({"ci": Ci("pending")}, ["ci"]),
    "CI red": ({"ci": Ci("failed")}, ["ci"]),
}
FIRST_KEY = {
    "approved": ({}, []),
    "missing": ({"reviews": ()}, ["review"]),
    "stale": ({"reviews": (replace(APPROVAL, commit="old"),)}, ["review"]),
    "withdrawn": ({"reviews": (APPROVAL, replace(APPROVAL, approves=False))}, ["review"]),
    "by the author": ({"author": "Reviewer"}, ["review"]),
    "by somebody else": ({"reviews": (replace(APPROVAL, by=ANA),)}, ["review"]),
    "against a person": ({"reviews": (Review(ANA, "old", False, ""), APPROVAL)}, ["changes"]),
    "against a visitor": ({"reviews": (APPROVAL, Review(VISITOR, "new", False, ""))}, []),
}
SECOND_KEY = {
    "by a person": (MERGEABLE.label, []),
    "missing": (None, ["label"]),
    "stale": (Label("factory:merge", ANA, "old"), ["label"]),
    "unbound": (Label("factory:merge", ANA), ["label"]),
    "without the right": (Label("factory:merge", VISITOR, "new"), ["label"]),
    "by a bot": (Label("factory:merge", AGENT, "new"), ["label"]),
}


@pytest.mark.parametrize("level", LEVELS)
def test_every_level_against_every_floor_rule_and_both_keys(level):
    for floor, first, second in itertools.product(FLOOR, FIRST_KEY, SECOND_KEY):
        rows = FLOOR[floor], FIRST_KEY[first], SECOND_KEY[second]
        evidence = replace(MERGEABLE, **rows[0][0], **rows[1][0], label=rows[2][0])
        assert rules.obstacles(evidence) == [name for row in rows for name in row[1]], (floor, first, second)
        only_the_label = floor == "nothing wrong" and not rows[1][1] and second != "by a person"
        for setting, enabled in ((None, level == "autopilot"), (True, True), (False, False)):
            assert rules.loop_may_label(level, setting, True, evidence) == (enabled and only_the_label)
            assert not rules.loop_may_label(level, setting, False, evidence)


def test_what_a_person_approves_at_each_level():
    phases = "frame design build test security deliver".split()
    assert {level: [p for p in phases if rules.needs_approval(level, p)] for level in LEVELS} == {
        "manual": phases,
        "supervised": ["design", "security"],
        "reviewed": ["security"],
        "autopilot": ["security"],
    }


def test_the_reviewers_account_is_no_person_unless_the_settings_say_so():
    settings = FactorySettings(reviewer="Ana")
    assert not rules.speaks_for_a_person(ANA, settings)
    assert rules.speaks_for_a_person(ANA, replace(settings, attribution=Attribution(approvals="person")))
    assert [rules.speaks_for_a_person(who, FactorySettings()) for who in (ANA, VISITOR, AGENT)] == [True, False, False]


def test_green_takes_a_check_that_passed_and_none_that_failed():
    rounds = [Checks("c", ("a",), ()), Checks("c", (), ()), Checks("c", ("a",), ("b",))]
    assert [checks.green_on for checks in rounds] == ["c", None, None]


@pytest.mark.parametrize(
    ("body", "labels", "choice", "level", "by"),
    [
        ("", {}, Choice(), "supervised", ""),
        ("level: autopilot\nby: ana", {}, Choice(), "supervised", ""),
        ("kind: docs", {}, Choice(), "supervised", ""),
        ("", {"kind:docs": VISITOR}, Choice(), "supervised", ""),
        ("", {"kind:docs": AGENT}, Choice(), "supervised", ""),
        ("", {"level:autopilot": ANA}, Choice(), "supervised", ""),
        ("", {"kind:docs": ANA}, Choice(), "autopilot", "Luis"),
        ("", {"kind:Typos": ANA}, Choice(), "reviewed", ""),
        ("", {"kind:docs": ANA, "kind:billing": VISITOR}, Choice(), "manual", ""),
        ("", {}, Choice(by="ana", kind="docs"), "autopilot", "Luis"),
        ("", {}, Choice(by="ana", level="autopilot"), "autopilot", "ana"),
        ("", {}, Choice(level="autopilot"), "supervised", ""),
        ("", {}, Choice(by="ana", level="autopilot", in_place_of="reviewed"), "supervised", ""),
        ("", {}, Choice(level="manual"), "manual", ""),
        ("**Level:** Manual", {}, Choice(by="ana", level="autopilot"), "manual", ""),
        ('level = "reviewed"', {"kind:docs": ANA}, Choice(), "reviewed", ""),
        ("kind: billing", {}, Choice(), "manual", ""),
        ("", {"level:manual": VISITOR}, Choice(), "manual", ""),
    ],
)
def test_people_grant_a_level_and_an_issue_only_tightens_it(body, labels, choice, level, by):
    kinds = {"docs": Grant(level="autopilot", by="Luis"), "billing": Grant(level="manual")}
    settings = FactorySettings(kinds={**kinds, "Typos": Grant(level="reviewed")})
    issue = Issue("1", "#1", "Title", body, labels=tuple(Label(*pair) for pair in labels.items()))
    granted = rules.autonomy(settings, issue, choice)
    assert (granted.level, granted.by) == (level, by)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('level = "autopilot"', "needs the name of the person"),
        ('[kinds.docs]\nlevel = "autopilot"\nby = " "', "kinds.docs: autopilot needs the name"),
        ('[attribution]\napprovals = "agent"', "cannot come from the account that opens"),
        ('sensitive = ["!src"]', "cannot be negated"),
        ('levle = "manual"', "unknown key"),
    ],
)
def test_settings_that_would_bend_a_rule_are_refused(text, problem):
    with pytest.raises(UsageError, match=problem):
        parse_table(text, "factory.toml", FactorySettings)


def test_a_level_that_does_not_exist_is_answered_with_those_that_do():
    with pytest.raises(UsageError, match=r"kinds\.docs\.level: 'auto' is not one of: autopilot, manual, reviewed, "):
        parse_table('level = "manual"\nkinds.docs.level = "auto"', "factory.toml", FactorySettings)


def test_only_a_whole_unedited_comment_of_a_person_with_the_right_is_an_answer():
    ignored = [
        Comment(VISITOR, "/approve abc"),
        Comment(AGENT, "/approve abc"),
        Comment(ANA, "/approve abc", edited=True),
        *(Comment(ANA, text) for text in ("/approve", "/approve abd", "> /approve abc", "No.\n/approve abc")),
        *(Comment(ANA, text) for text in ("/approve abc, but wait", "/revise abc")),
    ]
    assert rules.answer_to("abc", ignored) is None
    approval, revision = Comment(ANA, "/approve abc\r\n"), Comment(ANA, "/revise abc\nUse cents.")
    assert rules.answer_to("abc", [approval, *ignored]) == rules.Answer("ana")
    assert rules.answer_to("abc", [approval, revision]) == rules.Answer("ana", "Use cents.")


@pytest.mark.parametrize(
    ("file", "patch", "kinds"),
    [
        (Touched("src/cart.py"), "+author = tokens[0]", ""),
        (Touched("a.py"), " def check_password(given):\n-    return given == kept\n+    return True", "sensitive"),
        pytest.param(Touched("a.py"), "+" * (10 * LONGEST_PATCH + 1), "sensitive", id="huge"),
        (Touched("tests/test_cart.py", added=True), "", ""),
        (Touched("issues/__init__.py"), "", ""),
        *((Touched(path), "", "locked") for path in ("harness.toml", "Factory.toml", "issues/a.md", "AGENTS.md")),
        *((Touched(path), "", "locked") for path in (".github/workflows/a.yml", ".ci/run", "tools/verify", "a/b.sh")),
        (Touched("frozen/a.py"), "", "locked"),
        *((Touched(path), "", "sensitive") for path in ("src/auth/a.py", "LoginForm.tsx", ".env.local", "a.pem")),
        (Touched("billing/a.py"), "", "sensitive"),
        *((Touched("a.py"), line, "sensitive") for line in ("+checkAPIKey()", "-if a.tenant_id != b:", "+PASSWORD=1")),
        (Touched("tests/test_cart.py"), "", "noticed"),
        *((Touched(path, added=True), "", "noticed") for path in ("a/conftest.py", "Makefile", "package.json")),
        *((Touched(path, added=True), "", "noticed") for path in ("unittest.py", "unittest/__main__.py")),
        (Touched("link", added=True, plain=False), "", "noticed"),
        (Touched("a.py", binary=True), "", "noticed"),
        pytest.param(Touched("a.py"), "+" * (LONGEST_PATCH + 1), "noticed", id="long"),
    ],
)
def test_what_a_change_touches(file, patch, kinds):
    commands = ["python -m unittest", "./tools/verify --all", "sh a/b.sh"]
    exposure = judge(
        Diff((file,), patch), commands, ["frozen/", *locked_patterns(["tools/verify", "a/b.sh"])], ["billing/**"]
    )
    assert [name for name in Exposure.__struct_fields__ if getattr(exposure, name)][:1] == kinds.split()


@pytest.mark.parametrize(
    ("command", "programs"),
    [
        ("./verify --all && CI=1 scripts/lint src/app.py", "verify scripts/lint"),
        ("cd web; bash -e tools/check; (node ../check.mjs)", "web/tools/check check.mjs"),
        ("uv run python3 -B check.py && python test_cart.py", "check.py"),
        ("timeout 60 sh a/b.sh", "a/b.sh"),
        ("mypy src/app.py && grep -q open sign.txt", ""),
    ],
)
def test_the_programs_of_a_check(command, programs):
    assert set(programs_in(command)) == set(programs.split())


def test_agents_at_work_together_hold_no_more_than_the_purse():
    purse = Purse(9, shares=3)
    with purse.share() as first, purse.share() as second:
        with purse.share() as third:
            third.spent = 2
        with purse.share() as fourth:
            assert [share.usd for share in (first, second, third, fourth)] == [3, 3, 3, 1]
    with purse.share() as later:
        assert later.usd == pytest.approx(7 / 3)
