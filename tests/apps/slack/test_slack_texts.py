"""What is read in a reply, what is made of it, and the board's file."""

import csv
import html
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rienda import RiendaError
from rienda.apps.sheets import Sheet, read_sheet
from rienda.apps.slack.board import Spreadsheet
from rienda.apps.slack.claims import LookUps, contradicted, unchecked
from rienda.apps.slack.config import Board
from rienda.apps.slack.markup import LONGEST, posts_of
from rienda.core.messages import AssistantMessage, Call, ToolResult
from rienda.core.usage import Usage

STATED = """
Item 12 is done.
Yes, it's been **merged**!
It is not finished yet
The export is currently in review, is that fine?
| #12 | blocked |
• ACME-12: in progress
We shipped that on Monday.
Status: waiting for design
I cannot confirm the date, but it is closed.
If you were wondering, it has already been deployed.
La tarea 12 ya está terminada.
Sí está lista.
Sigue en revisión. ¿Algo más?
Todavía no ha sido desplegado.
Ya lo arreglamos.
El estado es «pendiente».
La 12 quedó cerrada ayer
It\u2019s done
""".strip().splitlines()
NOT_STATED = """
Hello! Which item do you mean?
Is item 12 done?
I can tell you whether #12 is closed.
I cannot confirm that item 12 is done.
I will tell you when it is ready.
I am ready to help.
There is no item 12 on your board.
¿Está lista la tarea 12?
No puedo confirmar si la tarea 12 está terminada.
Te aviso cuando esté lista.
No encuentro la tarea 12 en la lista.
To open item 12, use the link.
""".strip().splitlines()


def looked_up(*asked, missing=(), name="board"):
    calls = tuple(Call(id, name, f'{{"id": "{id}"}}') for id in (*asked, *missing))
    results = [ToolResult(call_id=c.id, name=name, text="UTF-8, after #77", error=c.id in missing) for c in calls]
    return LookUps.among([AssistantMessage(parts=calls, model="", stop="done", usage=Usage()), *results])


def test_statements_of_a_status_are_told_from_other_sentences():
    def caught(reply, look_ups):
        return bool(unchecked(reply, "hello", look_ups, has_board=True))

    assert [reply for reply in STATED if not caught(reply, looked_up())] == []
    assert [reply for reply in STATED if caught(reply, looked_up("ACME-12"))] == []
    assert [reply for reply in NOT_STATED if caught(reply, looked_up())] == []


@pytest.mark.parametrize(
    ("question", "reply", "look_ups", "lacking"),
    [
        ("", "#12 is done, and #13 is open.", looked_up("12"), ["13"]),
        ("", "#12 is done.", looked_up(missing=["12"]), ["12"]),
        ("", "#12 is done.", looked_up("12", name="hand_over"), ["12"]),
        ("", "#7 (UTF-8 export) is done.", looked_up("007"), []),
        ("", "#77 is done.", looked_up("7"), ["77"]),
        ("", "#77 is done.", looked_up("7", name="mcp__tracker__get"), []),
        ("", "AB-07 is done.", looked_up("ab-07"), []),
        ("", "#1 is done.", looked_up("12"), ["1"]),
        ("how is #12?", "It is done.", looked_up("13"), ["12"]),
        ("#12 and #99?", "The first is done. I cannot find the other.", looked_up("12", missing=["99"]), []),
    ],
)
def test_each_item_needs_a_look_up_of_its_own(question, reply, look_ups, lacking):
    assert unchecked(reply, question, look_ups, has_board=True) == lacking


@pytest.mark.parametrize(
    ("status", "fair", "wrong"),
    [
        ("in progress", "It isn't finished.|The design is done, but #12 is still open.|It is late.", "#12 is done."),
        ("En revisión", "Aún no está terminada.|Está casi hecha.|Te aviso cuando esté cerrada.", "Ya lo arreglamos."),
        ("Done", "We shipped it.|It is not blocked.|It was blocked. Now it is fixed.", "It is not finished yet."),
        ("closed", "#12 is closed, and #13 is open.|#13 is open.", "Sigue en curso."),
        ("closed, in review", "It is done.|It is open.", None),
        ("P2", "It is done.|It is open.", None),
    ],
)
def test_only_a_plain_contradiction_of_the_board_counts(status, fair, wrong):
    look_ups = LookUps(set(), set(), set(), {"12": status})
    assert [reply for reply in fair.split("|") if contradicted(reply, look_ups)] == []
    assert not wrong or contradicted(wrong, look_ups) == ["12"]


def test_without_a_board_only_named_items_count():
    replies = ("The shop is closed.", "Ticket 4 is closed.")
    assert [unchecked(reply, "hello", looked_up(), has_board=False) for reply in replies] == [[], ["4"]]


def test_markdown_becomes_mrkdwn_that_hides_nothing():
    reply = "## Hi <!here> & <@U1>\n- **see** [ours.example](https://b.example/x) <https://c.example|ours> `**a**`"
    assert posts_of(reply + " https://ours.example@b.example \u202egpj") == [
        "*Hi &lt;!here&gt; &amp; &lt;@U1&gt;*\n• *see* ours.example (https://b.example/x) "
        "&lt;https://c.example|ours&gt; `**a**` https://ours.example[at]b.example gpj"
    ]
    assert [post.count("```") for post in posts_of("```\n" + "a line of code\n" * 600 + "```")] == [2, 2, 2]


@pytest.mark.parametrize(
    ("reply", "post"),
    [
        ("**Run `make` first**, *then* 2 * 3 * 4 or a*b*c", "*Run `make` first*, _then_ 2 * 3 * 4 or a*b*c"),
        (
            "### Item **101**: `*pdf*`\n* [`a.py`](https://a.example)",
            "*Item 101: `*pdf*`*\n• `a.py` (https://a.example)",
        ),
        ("```python\nprint(1)\n```", "```\nprint(1)\n```"),
    ],
)
def test_emphasis_and_code_keep_their_meaning(reply, post):
    assert posts_of(reply) == [post]


PIECES = ["<", ">", "&", "!channel", "@U1", "|", "\n", " ", "```", "[a](https://b.example)", "ñ" * 1300, "<" * 700]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_no_post_can_ping_or_is_too_long_and_nothing_is_lost(reply):
    posts = posts_of(reply)
    assert all(
        post.strip() and len(post) <= LONGEST and not re.search(r"[<>]|&(?!amp;|lt;|gt;)", post) for post in posts
    )
    shown = "".join(map(html.unescape, posts))
    assert [shown.count(each) for each in "ñ<&"] == [reply.count(each) for each in "ñ<&"]


@pytest.mark.parametrize("delimiter", ",;\t")
@settings(max_examples=30)
@given(st.text('a,;"\t', max_size=12))
def test_a_table_keeps_its_separator_whatever_its_cells_hold(delimiter, title):
    rows = [["id", "title", "status"], ["1", title, "open"], ["2", "PDF, CSV, ODS; a; b; c", "done"]]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    assert read_sheet(text.getvalue(), rows[0]) == Sheet(delimiter, rows, 0, [0, 1, 2])


@pytest.mark.parametrize(
    "data",
    [
        'id,socio,título,estado\n007,Peña,"Año, nuevo",lista\n7,Pena,Otro,abierta\n'.encode(),
        "Tablero;;;\r\n;;;\r\nEstado; ID ;TITULO;Socio\r\nlista;7;Año, nuevo;PEÑA \r\n;;;\r\n".encode("cp1252"),
        "id\tsocio\ttítulo\testado\n7\tPeña\tAño, nuevo\tlista".encode("utf-16"),
        'id,socio,título,estado\n"7,Peña,""Año, nuevo"",lista"\n'.encode("utf-8-sig"),
    ],
)
async def test_the_board_is_read_as_spreadsheets_save_it_and_afresh(data, tmp_path):
    (path := tmp_path / "board.csv").write_bytes(data)
    board = Spreadsheet(path, Board(csv="board.csv", partner_column="socio", show=("título", "estado")))
    assert {"título": "Año, nuevo", "estado": "lista"}.items() < (await board.item("peña", "7")).items()
    path.write_text("id,socio,título,estado\n7,Peña,A,lista\n7,Peña,A,abierta\n")
    with pytest.raises(RiendaError, match="rows that differ"):
        await board.item("peña", "7")
    path.write_text("id,socio,título,estado\n7.0,Peña,A, B,lista\n")
    with pytest.raises(RiendaError, match="more cells than the header"):
        await board.item("peña", "7")
