"""Known secrets stay out of results, artifacts and the journal. Ordinary words stay in."""

import pytest
from support.project import git, play_project, put

from rienda.environment.repository import find_repository
from rienda.harness.secrets import known_secrets
from rienda.testing import call

SECRET = "q7Zk29xLm4Pw81vB"


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        (f"STRIPE_SECRET_KEY={SECRET}", SECRET),
        (f'export apiKey = "{SECRET}"  # live', SECRET),
        (f"\ufeffDB_PASS={SECRET} # live\r\n", SECRET),
        (f"PGPASSWORD='{SECRET} #1'", f"{SECRET} #1"),
        (f"DATABASE_URL=postgres://shop:{SECRET}@db/shop", SECRET),
        ("SESSION_SECRET=qZkxLmPwvBnRtYhG", "qZkxLmPwvBnRtYhG"),
        ("SECRET_KEY=development-only", None),
        ("PASSWORD=test123", None),
        ("DATABASE_URL=postgres://postgres:postgres@db/shop", None),
        ("TOKEN_URL=https://example.com/oauth2/token", None),
        ("TOKENIZER=bert-base-uncased-v2", None),
        ("KEYCLOAK_REALM=shop-realm-2024", None),
        ("SSH_KEY=/home/me/.ssh/id_ed25519", None),
        (f"NEXT_PUBLIC_KEY={SECRET}", None),
    ],
)
def test_what_counts_as_a_secret(workspace, monkeypatch, line, secret):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # it holds the line
    before = set(known_secrets({}, None, None))
    put(workspace, {".env.production": line})
    assert set(known_secrets({}, str(workspace), None)) - before == ({secret} if secret else set())


def test_a_placeholder_from_the_example_is_no_secret(workspace):
    put(workspace, dict.fromkeys((".env", ".env.example"), "API_KEY=change-me-12345"))
    assert "change-me-12345" not in known_secrets({}, str(workspace), None)


def test_a_token_in_a_remote_is_one(workspace):
    git(workspace, "remote", "add", "origin", f"https://{SECRET}@example.com/shop.git")
    assert known_secrets({}, str(workspace), find_repository(str(workspace)))[SECRET] == "git remote"


async def test_a_secret_reaches_neither_the_model_nor_the_disk(workspace, home, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", SECRET)
    put(workspace, {"leak.txt": f"token {SECRET}\n"})
    steps = call("read", path="leak.txt"), call("bash", command="seq 9000; cat leak.txt; seq 9000")
    played = await play_project(
        workspace, *steps, checks=["cat leak.txt; false"], settings={"limits": {"check_rounds": 1}}
    )
    assert "DEPLOY_TOKEN" in played.texts[0]
    assert SECRET not in repr(played.events) + repr(played.model.requests)
    stored = {path: path.read_text() for path in (home / ".rienda").rglob("*") if path.suffix in (".txt", ".jsonl")}
    assert {path.suffix for path, text in stored.items() if "DEPLOY_TOKEN" in text} == {".txt", ".jsonl"}
    assert [path for path, text in stored.items() if SECRET in text] == []
