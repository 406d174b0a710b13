import os
import subprocess

import pytest
from support.project import play, put

from rienda.testing import call


def after_saving(folder, files, step):
    """A step before which the user saves files."""
    return lambda _: put(folder, files) or step


async def test_content_and_paths_are_taken_literally(workspace):
    content = "\\title \\1 $' $& ${x} `id` %s\n"
    names = ["@types/a.ts", "app/[id]/$HOME *.tsx", "-rf", "~a", "naïve 文.txt"]
    await play(workspace, [call("write", path=name, content=content) for name in names])
    assert [(workspace / name).read_text() for name in names] == [content] * len(names)


async def test_a_replaced_file_keeps_its_byte_order_mark_and_line_endings(workspace):
    put(workspace, {"a.txt": "\ufeffone\r\n"})
    played = await play(workspace, call("read", path="a.txt"), call("write", path="a.txt", content="one\ntwo\n"))
    assert (workspace / "a.txt").read_bytes() == b"\xef\xbb\xbfone\r\ntwo\r\n"
    assert played.texts[1] == "Replaced a.txt (1 line, now 2 lines)."


async def test_a_latin_1_file_neither_loses_characters_nor_changes_encoding_in_silence(workspace):
    put(workspace, {"a": b"caf\xe9\n", "b": b"caf\xe9\n"})
    played = await play(workspace, call("write", path="a", content="caf\ufffd!"), call("write", path="b", content="é"))
    assert (workspace / "a").read_bytes() == b"caf\xe9\n"
    assert "would lose" in played.texts[0]
    assert "was not UTF-8 before" in played.texts[1]


async def test_a_file_that_the_user_saved_since_is_not_overwritten_until_it_is_read_again(workspace):
    put(workspace, {"a.txt": "one\n"})
    read, write = call("read", path="a.txt"), call("write", path="a.txt", content="model\n")
    played = await play(workspace, read, after_saving(workspace, {"a.txt": "two\n"}, write), read, write)
    assert "has changed since you last saw it" in played.texts[1]
    assert played.texts[2] == "two\n"
    assert (workspace / "a.txt").read_text() == "model\n"


async def test_a_file_that_the_user_created_during_the_run_is_not_overwritten(workspace):
    def create_then_write(_):
        put(workspace, {"notes": "mine"})
        os.utime(workspace / "notes", (later := (workspace / "notes").stat().st_mtime + 1, later))  # file clocks lag
        return call("write", path="notes", content="model")

    assert (await play(workspace, create_then_write)).results[0].error
    assert (workspace / "notes").read_text() == "mine"


async def test_a_save_that_changes_nothing_and_the_models_own_writes_are_not_stale(workspace):
    put(workspace, {"a": "one"})
    played = await play(
        workspace,
        call("read", path="a"),
        after_saving(workspace, {"a": "one"}, call("write", path="a", content="two")),
        call("edit", path="a", old="two", new="three"),
        call("write", path="a", content="four"),
    )
    assert not any(result.error for result in played.results)


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock"])
async def test_only_the_content_changes(workspace, tier):
    put(workspace, {"run.sh": "echo 1\n", "real": "1", "first": "1"})
    (workspace / "run.sh").chmod(0o755)
    (workspace / "link").symlink_to("real")
    (workspace / "second").hardlink_to(workspace / "first")
    edits = [call("edit", path=name, old="1", new="2") for name in ("run.sh", "link", "second")]
    await play(workspace, edits, settings={"sandbox": {"tier": tier}})
    assert [(workspace / name).read_text() for name in ("run.sh", "real", "first")] == ["echo 2\n", "2", "2"]
    assert (workspace / "run.sh").stat().st_mode & 0o777 == 0o755
    assert (workspace / "link").is_symlink()
    assert sorted(os.listdir(workspace)) == [".git", "first", "link", "real", "run.sh", "second"]


async def test_new_files_and_folders_follow_the_umask(workspace):
    usual = os.umask(0o027)
    try:
        await play(workspace, call("write", path="new/file", content=""))
    finally:
        os.umask(usual)
    assert [(workspace / name).stat().st_mode & 0o777 for name in ("new", "new/file")] == [0o750, 0o640]


async def test_what_cannot_be_written_is_refused_with_its_cause(workspace):
    put(workspace, {"locked": "kept", "src/a": ""})
    (workspace / "locked").chmod(0o444)
    names = ["locked", "src", "new/", "locked/a", "x" * 300]
    played = await play(workspace, [call("write", path=name, content="new") for name in names])
    causes = ["Permission denied", "is a folder", "names a folder", "Not a directory", "name too long"]
    assert [cause for cause, text in zip(causes, played.texts, strict=True) if cause in text] == causes
    assert (workspace / "locked").read_text() == "kept"


@pytest.fixture
def small_disk(home):
    (folder := home / "small").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("a tmpfs cannot be mounted here")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


async def test_a_full_disk_leaves_the_old_content_and_no_litter(small_disk):
    put(small_disk, {"plain": "old\n", "linked": "old\n"})
    (small_disk / "other-name").hardlink_to(small_disk / "linked")
    writes = [call("write", path=name, content="x" * 100_000) for name in ("plain", "linked", "new")]
    played = await play(small_disk, [*writes, call("edit", path="plain", old="old", new="x" * 100_000)])
    assert [text.partition(": ")[2] for text in played.texts] == ["No space left on device."] * 4
    left = {path.name: path.read_text() for path in small_disk.iterdir()}
    assert left == dict.fromkeys(("plain", "linked", "other-name"), "old\n")


async def test_a_redaction_mark_is_never_written_over_a_secret(workspace, provider):
    put(workspace, {"config": (original := f"key = {os.environ['OPENAI_API_KEY']}\n")})
    played = await play(
        workspace,
        call("read", path="config"),
        lambda seen: call("write", path="config", content=seen.results[0].text + "debug = 1\n"),
    )
    assert "redaction mark" in played.texts[1]
    assert (workspace / "config").read_text() == original
