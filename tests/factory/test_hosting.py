"""Plain git as a forge, its log, and text that stays text."""

import re
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support.project import commit, git, put

from rienda import RiendaError, UsageError
from rienda.apps.factory.factory import open_factory
from rienda.core.locks import holding
from rienda.forge.hosting import inert, markdown
from rienda.forge.hosting.contract import Moved, Refused
from rienda.forge.hosting.log import Log

PIECES = "@ana|fixes |#1|GH-2|a/issues/3|<!--|/approve x|```|~~~|\n|\r| |\x1b[2J|\u202e|\ud800|[skip ci]|![a](b)|x"


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES.split("|")), max_size=12).map("".join))
def test_posted_text_stays_text(text):
    block, line = inert.block(text), inert.line(text)
    assert [token.type for token in MarkdownIt().parse(block)] == ["fence"]
    assert line.isprintable()
    for posted in (block, line):
        assert not re.search(
            r"(?m)(?<!\w)@\w|#\d|\bGH-\d|/issues/\d|<!--|^\s*/approve|\[skip|[\r\x1b\u202e\ud800]", posted
        )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "labels",
    [
        "labels: [factory, 'bug']",
        "title: ''\nLabels: Factory, bug # until Monday",
        "labels:\n\n  - factory  # ready\n  # - docs\n  - bug",
        "title: >-\n  Envío\n  gratis\nlabels : [\n  “factory”,\n  bug\n]",
    ],
)
def test_an_issue_as_people_save_it(encoding, labels):
    text = f"---\n{labels}\n---\n\n<!-- Say what\nyou want. -->\n#\xa0Envío gratis\n\nPlease."
    written = markdown.parse(text.replace("\n", "\r\n").encode(encoding), "a.md")
    assert written == markdown.Written("Envío gratis", text, ("factory", "bug"))


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b" \n", "is empty"),
        ("Envío".encode("cp1252"), "not UTF-8"),
        (b"a" * 300_000, "larger than 256 KB"),
        (b"---\nlabels: [factory:paused]\n# Title", "no closing ---"),
    ],
    ids=["empty", "cp1252", "large", "unclosed"],
)
def test_an_issue_that_cannot_be_read(data, problem):
    with pytest.raises(UsageError, match=problem):
        markdown.parse(data, "a.md")


async def test_a_renamed_issue_keeps_its_key_and_a_copy_gets_its_own(workspace):
    text = "---\nlabels: [factory]\n---\n# Open\n"
    commit(workspace, {"issues/open.md": text})
    async with open_factory(workspace) as factory:
        assert [issue.key for issue in await factory.forge.issues("factory")] == ["open"]
        git(workspace, "mv", "issues/open.md", "issues/01-open.md")
        commit(workspace, {"issues/copy.md": text})
        assert [issue.key for issue in await factory.forge.issues("Factory")] == ["open", "copy"]
        (workspace / "issues/copy.md").rename(workspace / "later.md")
        assert (await factory.forge.issue(str(workspace / "later.md"))).key == "copy"


def test_a_log_drops_a_torn_line_and_refuses_other_damage(tmp_path):
    path = tmp_path / "log"
    one, other = Log(str(path), int), Log(str(path), int)
    one.append(1)
    path.write_bytes(path.read_bytes() + b"12")
    other.append(2)
    one.append(3)
    assert one.entries() == other.entries() == [1, 2, 3]
    for data, problem in ((b'{"version":1}\n\0\n1\n', "line 2"), (b'{"version":2}\n', "newer rienda")):
        path.write_bytes(data)
        with pytest.raises(RiendaError, match=problem):
            Log(str(path), int).entries()


def test_a_lock_file_has_one_holder_at_a_time(tmp_path):
    hold = partial(holding, tmp_path / "runs/lock", if_taken=RiendaError("taken"))
    with hold(), pytest.raises(RiendaError, match="taken"), hold():
        pass
    with hold():
        pass


async def test_issues_keep_their_keys_and_only_committed_ones_are_listed(workspace):
    labelled = "---\nlabels: [factory]\n---\nDo it."
    commit(workspace, {"issues/Envío.md": labelled, "issues/plain.md": "Later.", "issues/bad.md": b"\xff"})
    put(workspace, {"issues/loose.md": labelled, "other/envio.md": "Another."})
    said = []
    async with open_factory(workspace, report=lambda _, text: said.append(text)) as factory:
        (listed,) = await factory.forge.issues("factory")
        assert (listed.key, [label.by.has_right for label in listed.labels]) == ("envio", [False])
        assert (await factory.forge.issue(str(workspace / "other/envio.md"))).key == "envio-2"
        assert (
            await factory.forge.issue(str(workspace / "issues/Envío.md"))
            == await factory.forge.issue("envio")
            == listed
        )
    assert said == ["issues/bad.md is not UTF-8 text; save it as UTF-8"]


async def test_a_merge_is_at_an_exact_head_and_never_harms_the_checkout(workspace):
    commit(workspace, {"a": "1", "staged": "1", "edited": "1", ".gitignore": "local\n"})
    git(workspace, "switch", "-qc", "work")
    commit(workspace, {"a": "2", "local": "theirs"})
    git(workspace, "switch", "-q", "main")
    commit(workspace, {"later": "1"})
    put(workspace, {"staged": "2", "edited": "2", "loose": "2", ".git/hooks/post-merge": "#!/bin/sh\ntouch hooked\n"})
    (workspace / ".git/hooks/post-merge").chmod(0o755)
    git(workspace, "add", "staged")
    git(workspace, "config", "merge.autoStash", "true")
    before = git(workspace, "status", "--short")
    async with open_factory(workspace) as factory:
        forge = factory.forge
        head, base = await forge.tip("work"), await forge.tip("main")
        pull = await forge.open_pull("work", "Title", "Body", by="agent")
        assert await forge.open_pull("work", "Again", "", by="agent") == await forge.find_pull("work") == pull
        for action in (
            forge.merge(1, head=base, onto=base, by="agent"),
            forge.merge(1, head=head, onto=head, by="agent"),
            forge.label(1, "x", head=base, by="person"),
            forge.push(base, "work", replacing=None, by="agent"),
        ):
            with pytest.raises(Moved):
                await action
        for name, undo in (("a", lambda: put(workspace, {"a": "1"})), ("local", (workspace / "local").unlink)):
            put(workspace, {name: "mine"})
            with pytest.raises(Refused, match="left as it is"):
                await forge.merge(1, head=head, onto=base, by="agent")
            assert ((workspace / name).read_text(), await forge.tip("main")) == ("mine", base)
            undo()
        await forge.merge(1, head=head, onto=base, by="agent")
        assert (await forge.pull(1)).state == "merged"
    assert git(workspace, "log", "-1", "--format=%P").split() == [base, head]
    assert ((workspace / "a").read_text(), git(workspace, "status", "--short")) == ("2", before)
