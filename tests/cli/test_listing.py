"""`rienda sessions`: the list, its search, and the exported page."""

from html.parser import HTMLParser

from support.project import play_project, put, rienda

from rienda.harness.project import Project
from rienda.testing import Reply, call

MARKUP = "</pre></title><script>alert(1)</script><img src=x onerror=alert(1)>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


async def test_sessions_are_listed_newest_first_and_searched(workspace):
    assert rienda(workspace, "sessions").stderr == "This project has no sessions yet.\n"
    older, newer = [(await play_project(workspace)).result.session for _ in range(2)]
    store = Project.find(workspace).store
    store.rename(older, "Cupón bug")
    assert [summary["id"] for summary in rienda(workspace, "sessions", "--json").events] == [newer, older]
    put(store.folder, {"sessions/torn.jsonl": b'{"type":"user","text":"\xff'})
    assert rienda(workspace, "sessions", "CUPÓN", "task").stdout == f"{older}  just now    [Cupón bug] Do the task.\n"


async def test_an_export_renders_markdown_and_keeps_all_else_as_text(workspace):
    put(workspace, {"page.html": MARKUP})
    links = "![pixel](http://images.invalid/a.png) [run](javascript:alert(1))"
    answer = Reply(f"**Bold** {MARKUP} {links}\n\n| a |\n|---|\n| b |", [call("read", path="page.html"), call(MARKUP)])
    session = (await play_project(workspace, answer)).result.session
    Project.find(workspace).store.rename(session, MARKUP)
    assert rienda(workspace, "sessions", "--export", session[:6], "out.html").code == 0
    page = Page((workspace / "out.html").read_text())
    assert {"strong", "table", "details"} <= page.tags
    assert not page.tags & {"script", "img", "link"}
    assert {name for name, _ in page.attributes} == {
        "lang",
        "charset",
        "http-equiv",
        "content",
        "name",
        "class",
        "href",
        "target",
        "rel",
    }
    assert [value for name, value in page.attributes if name == "href"] == ["http://images.invalid/a.png"]
    assert page.text.count(MARKUP) >= 5
    again = rienda(workspace, "sessions", "--export", session, "page.html")
    assert (again.code, (workspace / "page.html").read_text()) == (2, MARKUP)
