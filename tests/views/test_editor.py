"""The editor inside a small real application: keys go in through a pipe, and a terminal emulator shows the result."""

import asyncio
import io
import json
import os
import random
import shutil
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import pyte
import pytest
from prompt_toolkit import Application
from prompt_toolkit.application import create_app_session
from prompt_toolkit.data_structures import Size
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import Layout
from prompt_toolkit.output.vt100 import Vt100_Output

from rienda.core.boundary import Boundary
from rienda.core.errors import UsageError
from rienda.views.terminal.editor import Editor, project_files
from rienda.views.terminal.editor.files import FileIndex
from rienda.views.terminal.editor.history import Entry, History

UP, DOWN, RIGHT, LEFT, HOME, DELETE = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D", "\x01", "\x1b[3~"
BACKSPACE, ESC, UNDO, CTRL_G, CTRL_R, CTRL_V, CTRL_W = "\x7f", "\x1b", "\x1f", "\x07", "\x12", "\x16", "\x17"
F12 = "\x1b[24~"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
LOG = "\n".join(f"line {n}" for n in range(500))
COMMANDS = {"model": "Choose a model", "new": "Start afresh", "undo": "Take back the last turn"}


def paste(text):
    return f"\x1b[200~{text}\x1b[201~"


def hides(path):
    return os.path.basename(path) == ".env"


class Terminal:
    def __init__(self, cwd):
        self.sent, self.errors, self.written = [], [], io.StringIO()
        self.caught_up = asyncio.Event()
        self.screen = pyte.Screen(40, 24)
        self.stream = pyte.Stream(self.screen)
        self.editor = Editor(commands=COMMANDS, on_error=self.errors.append)
        self.editor.cwd, self.editor.hides = str(cwd), hides
        self.editor.history_path = str(cwd.parent / "state" / "history.jsonl")
        self.editor.list_files = partial(project_files, str(cwd), None, hides)

    @asynccontextmanager
    async def running(self):
        keys = KeyBindings()
        keys.add("enter", filter=~self.editor.busy)(lambda _: self.send())
        keys.add("c-c")(lambda _: self.editor.clear())
        keys.add("f12", save_before=lambda _: False)(lambda _: self.caught_up.set())
        output = Vt100_Output(self.written, lambda: Size(24, 40), term="xterm", enable_cpr=False)
        with create_pipe_input() as self.pipe, create_app_session(self.pipe, output):
            self.app = Application(Layout(self.editor.container, self.editor.window), key_bindings=keys)
            task = asyncio.create_task(self.app.run_async(set_exception_handler=False))
            await self.type("")
            yield self
            self.app.exit()
            await task

    def send(self):
        try:
            if not self.editor.continue_line():
                self.sent.append(self.editor.take())
        except UsageError as error:
            self.errors.append(str(error))

    async def type(self, keys):
        """The editor's text once all of `keys` have been handled."""
        self.caught_up.clear()
        self.pipe.send_text(keys + F12)
        await asyncio.wait_for(self.caught_up.wait(), 30)
        return self.editor.text

    async def until(self, holds):
        async with asyncio.timeout(30):
            while not holds():
                await asyncio.sleep(0.005)

    async def shows(self, *rows):
        try:
            await self.until(lambda: self.rows() == list(rows))
        except TimeoutError:
            assert self.rows() == list(rows)

    def rows(self):
        self.stream.feed(self.written.getvalue())
        self.written.seek(0)
        self.written.truncate()
        return [row.rstrip().replace("\u203a", ">") for row in self.screen.display if row.strip()]


@pytest.fixture
def cwd(tmp_path):
    folder = tmp_path / "shop"
    (folder / "src").mkdir(parents=True)
    (folder / "src/cart.py").write_bytes(b"\xef\xbb\xbftotal = 1\r\n")
    (folder / "my notes.md").write_text("notes")
    (folder / "a shot.png").write_bytes(PNG)
    (folder / ".env").write_text("KEY=secret")
    return folder


@pytest.fixture
async def terminal(cwd):
    async with AsyncExitStack() as stack:
        started, finished = asyncio.Event(), asyncio.Event()
        terminal = Terminal(cwd)

        async def run():  # one task enters and leaves the application's context
            async with terminal.running():
                started.set()
                await finished.wait()

        stack.push_async_callback(asyncio.wait_for, asyncio.create_task(run()), 30)
        stack.callback(finished.set)
        await started.wait()
        yield terminal


@pytest.fixture
def install(tmp_path, monkeypatch):
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))

    def install(name, code):
        (folder / name).write_text(f"#!{sys.executable} -S\nimport sys\n{code}\n")
        (folder / name).chmod(0o755)

    return install


def test_it_starts_without_the_engine():
    code = "from rienda.views.terminal.editor import Editor; Editor(commands={}, on_error=print); import sys"
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)"], text=True).split()
    assert not {"msgspec", "rich", "rienda.tools"} & set(loaded)


async def test_every_way_to_break_a_line(terminal):
    await terminal.type("  a\nb\x1b[13;2uc\x1b[27;2;13~d\\\re")
    await terminal.shows(">   a", "  b", "  c", "  d", "  e")
    await terminal.type("\r")
    assert [draft.text for draft in terminal.sent] == ["  a\nb\nc\nd\ne"]


async def test_it_grows_to_twelve_rows_and_then_scrolls(terminal):
    await terminal.type("\n".join(map(str, range(20))))
    await terminal.shows(*(f"  {n}" for n in range(8, 20)))


@pytest.mark.parametrize("wide", ["漢", "🙂"])
async def test_the_cursor_is_at_the_caret_when_wide_characters_meet_the_margin(terminal, wide):
    await terminal.type("a" + wide * 18 + wide + "b" + wide * 17 + wide)
    await terminal.shows("> a" + wide * 18, f"  {wide}b{wide * 17}", f"  {wide}")
    assert (terminal.screen.cursor.y, terminal.screen.cursor.x) == (2, 4)


async def test_the_caret_stays_in_sight_when_wide_characters_leave_gaps(terminal):
    row = "a" + "漢" * 18  # one cell short, so that the next row's first character does not fit
    await terminal.type(row + ("字" + row[:-1]) * 14 + "字")
    await terminal.shows(*[f"  字{row[:-1]}"] * 11, "  字")
    assert (terminal.screen.cursor.y, terminal.screen.cursor.x) == (11, 4)


async def test_arrows_move_among_wrapped_rows_before_they_reach_history(terminal):
    assert await terminal.type("old\r" + "x" * 40) == "x" * 40
    await terminal.shows("> " + "x" * 38, "  xx")
    assert await terminal.type(UP + "!") == "xx!" + "x" * 38
    assert await terminal.type(UP) == "old"
    assert await terminal.type(UP + DOWN) == "xx!" + "x" * 38


async def test_a_grapheme_is_deleted_whole(terminal):
    assert await terminal.type("a👩\u200d💻e\u0301🇪🇸" + BACKSPACE * 3) == "a"


async def test_a_long_paste_arrives_whole_unsent_and_inert(terminal):
    await terminal.type("see " + paste("\x1b[31m\x03@src/cart.py " + LOG.replace("\n", "\r\n")))
    await terminal.shows("> see [paste #1 +500 lines]")
    assert not terminal.sent
    await terminal.type(paste("y" * 1001) + paste("a\rb") + "\r")
    assert terminal.sent == [
        ("see [paste #1 +500 lines][paste #2 1001 chars]a\nb", f"see @src/cart.py {LOG}{'y' * 1001}a\nb", [], ())
    ]


async def test_the_prompt_of_a_command_gets_what_was_typed_after_it(terminal):
    await terminal.type(
        f'/plan @src/cart.py @"a shot.png" @.env @"my notes.md" {terminal.editor._clips.add_image(b"i")}\r'
    )
    (command,), held = terminal.sent, '\n\n<file path="my notes.md">\nnotes\n</file>'
    prompt = f'Plan @src/cart.py @"a shot.png" @"my notes.md" @src{held}'
    draft = terminal.editor.prompted(command, prompt)
    assert draft.text == f'{prompt}\n\n<file path="src/cart.py">\ntotal = 1\n</file>\n\n<image path="a shot.png"/>'
    assert draft.images == [b"i", PNG]
    with pytest.raises(UsageError, match="hidden from the model"):
        terminal.editor.prompted(command, "See @.env")
    terminal.editor.restore(draft.text)
    assert terminal.editor.text == command.shown


async def test_an_image_that_did_not_come_back_with_its_message_is_not_taken_for_another(terminal):
    assert terminal.editor._clips.add_image(PNG) == "[image #1]"
    terminal.editor.restore("From before a restart: [image #1]")
    await terminal.type("\r")
    assert (terminal.sent, "paste the image again" in terminal.errors[0]) == ([], True)


@pytest.mark.parametrize("keys", [BACKSPACE, CTRL_W, LEFT + DELETE, ESC + BACKSPACE, HOME + RIGHT * 3 + BACKSPACE])
async def test_a_paste_is_deleted_as_one_and_undo_brings_it_back(terminal, keys):
    assert await terminal.type("a " + paste(LOG) + keys) == "a "
    await terminal.type(UNDO + "\r")
    assert terminal.sent[0].text == f"a {LOG}"


@pytest.mark.parametrize("seed", range(3))
async def test_no_editing_leaves_part_of_a_label(terminal, seed):
    keys = [LEFT, RIGHT, UP, DOWN, HOME, BACKSPACE, DELETE, CTRL_W, UNDO, "\x0b", "\x15", "\x19", "x", " ", "\n"]
    keys += [ESC + letter for letter in "bfdulc"] + [paste(LOG)] * 4
    for key in random.Random(seed).choices(keys, k=400):
        assert not (await terminal.type(key)).replace("[paste #1 +500 lines]", "").strip("xX \n"), repr(key)


async def test_clearing_can_be_undone(terminal):
    assert await terminal.type("a long thought\x03") == ""
    assert await terminal.type(UNDO) == "a long thought"


async def test_another_terminal_recalls_a_paste_under_a_label_of_its_own(terminal, cwd):
    await terminal.type(paste(LOG) + "\r")
    other_log = LOG.replace("line", "row")
    async with Terminal(cwd).running() as other:
        assert await other.type(paste(other_log) + UP) == "[paste #2 +500 lines]"
        await other.type("\r")
    assert other.sent[0].text == LOG
    assert os.stat(other.editor.history_path).st_mode & 0o777 == 0o600


async def test_history_search(terminal):
    await terminal.type(f"fix the Cart\rcart {paste(LOG)}\r/new\rdraft{CTRL_R}cart")
    await terminal.shows("> cart [paste #1 +500 lines]", "  history 1/2: cart")
    assert await terminal.type(CTRL_R + ESC) == "draft"
    assert await terminal.type(f"{CTRL_R}line 499\r!") == "cart [paste #1 +500 lines]!"
    assert await terminal.type(f"{CTRL_R}cart{CTRL_R}\r") == "fix the Cart"
    assert await terminal.type(f"{CTRL_R}new\x03x") == "x"
    assert len(terminal.sent) == 3


def test_the_history_file_is_bounded_and_outlives_damage(tmp_path):
    path = tmp_path / "history.jsonl"
    for n in range(12):
        History().add(Entry(str(n), {"label": "x" * 500_000}), str(path))
    assert path.stat().st_size <= 4 << 20
    with path.open("ab") as file:
        file.write(json.dumps({"version": 2, "text": "later", "clips": {}}).encode() + b'\n[]\n{"version":1,"te\xff')
    History().add(Entry("last", {}), str(path))
    assert [entry.text for entry in History().newest_first(str(path))][:3] == ["last", "11", "10"]


async def test_a_history_file_that_cannot_be_written_costs_no_message(terminal, cwd):
    terminal.editor.history_path = str(cwd)
    assert await terminal.type("one\rtwo\r" + UP + UP) == "one"
    assert len(terminal.sent) == 2
    assert ["Is a directory" in error for error in terminal.errors] == [True]


async def test_commands_complete_and_enter_sends_unless_one_is_selected(terminal):
    await terminal.type("/n")
    await terminal.shows("> /n", "  /new   Start afresh", "  /undo  Take back the last turn")
    assert await terminal.type(DOWN + DOWN + "\r") == "/undo "
    assert await terminal.type("\x03/m" + DOWN + ESC + "\r/mo\t") == "/model "
    assert await terminal.type("\x03/new\r" + UP + UP) == "/m"
    assert [draft.text for draft in terminal.sent] == ["/m", "/new"]


async def test_files_complete_loosely_and_attach(terminal):
    await terminal.type("@")
    await terminal.shows("> @", "  src/", "  a shot.png", "  my notes.md", "  src/cart.py")
    await terminal.type("mynt\t")
    await terminal.shows('> @"my notes.md"')
    await terminal.type("@sr\t")
    await terminal.shows('> @"my notes.md" @src/', "  src/cart.py")
    await terminal.type(DOWN + "\r(@src/cart.py), @src @nobody a@src\r")
    assert terminal.sent[0].text == (
        '@"my notes.md" @src/cart.py (@src/cart.py), @src @nobody a@src\n\n<file path="my notes.md">\nnotes\n</file>'
        '\n\n<file path="src/cart.py">\ntotal = 1\n</file>\n\n<folder path="src">\ncart.py\n</folder>'
    )


@pytest.mark.parametrize("line", ["!cat @src/cart.py", "/name @src/cart.py"])
async def test_a_command_attaches_nothing(terminal, line):
    await terminal.type(f"{line} {paste(LOG)}\r")
    assert terminal.sent[0].text == f"{line} {LOG}"


@pytest.mark.parametrize(
    ("name", "reason"),
    [(".env", "write @!.env"), ("link", "is hidden"), ("blob", "neither UTF-8"), ("fifo", "neither a file")],
)
async def test_what_cannot_be_attached_keeps_the_text(terminal, cwd, name, reason):
    (cwd / "link").symlink_to(".env")
    (cwd / "blob").write_bytes(b"a\0b")
    os.mkfifo(cwd / "fifo")
    assert await terminal.type(f"never read @{name}.\r") == f"never read @{name}."
    assert reason in terminal.errors[0]


async def test_a_hidden_file_goes_only_when_the_person_insists(terminal):
    await terminal.type("@./\r@!.env\r")
    assert ".env" not in terminal.sent[0].text
    assert "KEY=secret" in terminal.sent[1].text
    terminal.editor.hides = None
    assert await terminal.type("@.env\r") == "@.env"


@pytest.mark.parametrize("form", ["{}/a shot.png", "'{}/a shot.png' ", "{}/a\\ shot.png", "file://{}/a%20shot.png\n"])
async def test_a_dropped_image_is_attached(terminal, cwd, form):
    await terminal.type(f"see{paste(form.format(cwd))}\r")
    assert terminal.sent[0].shown == f'see @"{cwd}/a shot.png"'
    assert terminal.sent[0].images == [PNG]


async def test_the_clipboard_and_a_message_that_comes_back(terminal, install, cwd):
    await terminal.type(CTRL_V)
    await terminal.until(lambda: terminal.errors)
    assert "wl-paste, xclip or pngpaste" in terminal.errors[0]
    install("wl-paste", "sys.exit(1)")
    install("xclip", f"sys.stdout.buffer.write({PNG!r})")
    await terminal.type(CTRL_V)
    await terminal.shows("> [image #1]")
    await terminal.type(f" @src/cart.py {paste(LOG)}\rmore")
    first = terminal.sent[0]
    terminal.editor.restore(first.text)
    assert terminal.editor.text == f"{first.shown}\n\nmore"
    await terminal.type(BACKSPACE * 6 + "\r")
    assert terminal.sent == [first, first]
    assert first.images == [PNG]
    async with Terminal(cwd).running() as other:
        await other.type(UP + "\r")
    assert "was not kept" in other.errors[0]


async def test_an_outside_editor_sees_pastes_in_full_and_sends_nothing(terminal, install, monkeypatch):
    install("ed", "text = open(sys.argv[2]).read(); open(sys.argv[2], 'w').write(f'{text.count(chr(10))} {text}')")
    monkeypatch.setenv("VISUAL", "ed --wait")
    await terminal.type("why " + paste(LOG) + CTRL_G)
    await terminal.shows("> 500 why [paste #1 +500 lines]")
    install("ed", "open(sys.argv[2], 'w'); sys.exit(1)")
    await terminal.type(CTRL_G)
    await terminal.until(lambda: terminal.errors)
    assert (terminal.editor.text, terminal.sent) == ("500 why [paste #1 +500 lines]", [])


async def test_a_program_that_the_model_could_have_written_is_not_run(terminal, install, tmp_path):
    install("xclip", f"sys.stdout.buffer.write({PNG!r})")
    terminal.editor.cwd = str(tmp_path)
    await terminal.type(CTRL_V)
    await terminal.until(lambda: terminal.errors or terminal.editor.text)
    assert terminal.editor.text == ""


def test_git_lists_the_files_and_runs_no_monitor(cwd):
    git, boundary = shutil.which("git"), Boundary(str(cwd), str(cwd.parent), ())
    (cwd / ".gitignore").write_text("*.png")
    outside = project_files(str(cwd), boundary, hides)
    assert sorted(outside) == [".gitignore", "a shot.png", "my notes.md", "src/cart.py"]
    for command in ["init", "-q"], ["add", "."], ["config", "core.fsmonitor", "touch monitored; false"]:
        subprocess.run([git, *command], cwd=cwd, check=True)
    (cwd / "src/cart.py").rename(cwd / "src/año.py")
    assert sorted(project_files(str(cwd), boundary, hides)) == [".gitignore", "my notes.md", "src/año.py"]
    assert not (cwd / "monitored").exists()


def test_the_closest_name_comes_first():
    names = ["a/b/Cart.py", "tests/test_cart.py", "docs/cartography/x.md", "create_art.py", "c/a/r/t.py"]
    assert [name for name in FileIndex(["z.py", *reversed(names)]).find("cart", 9) if name[-1] != "/"] == names
    assert FileIndex(["a[1]^-\\.py"]).find("[]^-\\", 9) == ["a[1]^-\\.py"]
