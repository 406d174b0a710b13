"""Which session an agent works in, and where its files go."""

import contextlib
import os
from collections.abc import Callable

from rienda.core.errors import RiendaError, UsageError
from rienda.core.events import Value
from rienda.core.messages import ToolResult, UserMessage
from rienda.harness.project import Project
from rienda.state.company import Company
from rienda.state.journal import Journal
from rienda.state.store import Store


class SessionChoice(Value, kw_only=True):
    """By default a new session, which a project keeps. `resume` and `fork` take an id, the start of one, or a path."""

    latest: bool = False
    resume: str | None = None
    fork: str | None = None
    keep: bool = True
    name: str | None = None  # to give it
    path: str | None = None  # a journal of the caller's own, resumed if it exists


class Opened(Value):
    journal: Journal
    store: Store
    discard: Callable[[], object] = lambda: None  # removes the store, if that is temporary
    notices: tuple[str, ...] = ()

    def close(self) -> None:
        self.journal.close()
        with contextlib.suppress(OSError):
            os.rmdir(self.store.artifacts(self.journal.id))  # only if it is empty
        self.discard()


def join_company(project: Project | None, notify: Callable[[str], None]) -> Company:
    """An agent that takes nothing from its surroundings takes no notice of others."""
    try:
        return (
            Company(project.folders.company(project.workspace), notify) if project and project.workspace else Company()
        )
    except OSError as error:
        notify(f"Another rienda in this folder would go unnoticed: {error.filename}: {error.strerror}.")
        return Company()


def open_session(choice: SessionChoice, project: Project | None, workspace: str | None) -> Opened:
    opened = _open(choice, project, workspace)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(opened.close)
        if choice.name:
            opened.store.rename(opened.journal.id, choice.name)
        on_failure.pop_all()
    return opened


def _open(choice: SessionChoice, project: Project | None, workspace: str | None) -> Opened:
    if choice.path:
        path = os.path.realpath(choice.path)
        journal = Journal.open(path) if os.path.exists(path) else Journal.new(path, workspace=workspace)
        return Opened(journal, Store(f"{path}.files"))
    if project is None or not choice.keep:
        from rienda.environment.scratch import Scratch

        try:
            scratch = Scratch()
        except OSError as error:
            raise RiendaError(f"no temporary folder can be made: {error}") from None
        return Opened(Journal.new(workspace=workspace), Store(scratch.path), scratch.remove)
    store = project.store
    if choice.fork is not None:
        return _with_images(store.fork(path := _find(choice.fork, project)), path, store)
    if choice.resume is not None:
        journal = Journal.open(path := _find(choice.resume, project))
        if journal.header.workspace not in (None, workspace) and os.path.isdir(journal.header.workspace or ""):
            journal.close()
            raise UsageError(f"that session works in {journal.header.workspace}; resume it there, or --fork it")
        store.welcome(path)
        return _with_images(journal, path, store)
    if choice.latest and (sessions := store.sessions()):
        return Opened(Journal.open(sessions[0]), store)
    notices = ("There is no session to continue here, so this is a new one.",) if choice.latest else ()
    return Opened(store.new_session(workspace), store, notices=notices)


def _find(name: str, project: Project) -> str:
    """A whole id is found among other projects' sessions too, which these were until their folder was renamed."""
    try:
        return project.store.find(name)
    except UsageError:
        with contextlib.suppress(OSError), os.scandir(project.folders.projects) as others:
            for other in others:
                if os.path.isfile(path := f"{other.path}/sessions/{name}.jsonl"):
                    return path
        raise


def _with_images(journal: Journal, source: str, store: Store) -> Opened:
    """Those of another project's session lie in that project's store."""
    if (theirs := Store(os.path.dirname(os.path.dirname(source)))).folder != store.folder:
        images = [image.digest for message in journal.newest(UserMessage) for image in message.images]
        images += [image.digest for result in journal.newest(ToolResult) for image in result.images]
        with contextlib.suppress(OSError):
            for data in filter(None, map(theirs.blob, images)):
                store.put_blob(data)
    return Opened(journal, store)
