"""`/commit`: what is committed is what the person was shown, and confirmed."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from rienda import RiendaError, ToolError
from rienda.batteries.git.drafting import draft
from rienda.batteries.git.staging import show
from rienda.batteries.git.status import Status, listing
from rienda.core.text import plural

if TYPE_CHECKING:
    from rienda import ExtensionAPI
    from rienda.batteries.git.repository import Repository

_COMMIT, _EDIT, _CANCEL = "Commit", "Edit the message", "Cancel"


async def commit(api: ExtensionAPI, repository: Repository, hint: str) -> None:
    status = await _ready(repository)
    message = await _drafted(api, repository, status, await _present(api, repository, status), hint)
    if not api.attended:
        raise ToolError(f"nobody is here to confirm, so nothing was committed. The draft:\n\n{message}")
    while message := await _confirmed(api, status, message):
        if (await repository.status()).would_commit_as(status):
            if await _made(api, repository, status, message):
                return
        else:
            api.notify("The branch, or what is staged, has changed meanwhile. This is how it stands now.")
        await _present(api, repository, status := await _ready(repository))
    api.notify("Nothing was committed.")


async def _ready(repository: Repository) -> Status:
    status = await repository.status()
    if conflict := next((change for change in status.unstaged if change.letter == "U"), None):
        raise ToolError(f"{conflict.name} has a conflict. Resolve it, and stage the file")
    if await repository.is_merging():
        raise ToolError("a merge is under way. Finish it with git commit, which has its message ready")
    if not status.staged:
        raise ToolError("nothing is staged" + ". /git stage PATH stages a file" * bool(status.unstaged))
    return status


async def _present(api: ExtensionAPI, repository: Repository, status: Status) -> str:
    """Shows what would be committed, and returns the diff."""
    show(api, diff := await repository.staged_diff(status.staged))
    api.notify("\n".join(listing(f"To commit on {status.branch}", status.staged)))
    if any(map(repository.hides, status.staged)) or "[redacted by" in diff or api.holds_secret(diff):
        api.notify("Careful: this commit seems to hold a secret.")
    return diff


async def _drafted(api: ExtensionAPI, repository: Repository, status: Status, diff: str, hint: str) -> str:
    try:
        return await draft(api, status.staged, diff, await repository.recent_messages() if status.head else (), hint)
    except RiendaError as error:
        if not api.attended:
            raise
        api.notify(f"No message could be drafted: {error}")
        return await api.ask("The commit's message") or ""


async def _confirmed(api: ExtensionAPI, status: Status, message: str) -> str:
    """The message as the person confirms it. Empty if they do not."""
    while message := _tidied(message):
        api.notify(f"Message:\n{message}")
        files = plural(len(status.staged), "file")
        subject = message.partition("\n")[0]
        choice = await api.ask(f"Commit {files} to {status.branch} as “{subject}”?", [_COMMIT, _EDIT, _CANCEL])
        if choice != _EDIT:
            return message if choice == _COMMIT else ""
        edited = await api.edit("The commit's message. An empty one cancels", message)
        message = message if edited is None else edited
    return ""


async def _made(api: ExtensionAPI, repository: Repository, status: Status, message: str) -> bool:
    """Hooks may refuse the commit, or put other content in it. Such a commit is taken back, to be shown again."""
    try:
        printed = await repository.commit(message)
    except ToolError as error:
        raise ToolError(f"git did not commit:\n{error}\n\nThe message was:\n{message}") from None
    if printed.strip():
        api.notify(printed.strip())
    name, stored, changes = await repository.last_commit()
    if set(changes) != set(status.staged):
        await repository.take_back(status.head)
        names = ", ".join(sorted({change.name for change in set(changes) ^ set(status.staged)}))
        api.notify(f"A hook changed {names}, so the commit was taken back. This is how it stands now.")
        return False
    reworded = f" A hook made its message:\n{stored}" * (stored != message)
    api.notify(f"Committed {name} to {status.branch}.{reworded}")
    return True


def _tidied(message: str) -> str:
    """As git will store it, and without characters that would steer a terminal, or turn the text around."""
    plain = re.sub("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "", message)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, plain.split("\n")))).strip()
