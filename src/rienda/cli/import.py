# ruff: noqa: N999
"""`rienda import`: turns a Pi session into one that rienda can resume."""

import os
import shlex
import sys

from rienda.cli import options
from rienda.core.text import inert, plural, to_json
from rienda.harness import pi_sessions
from rienda.harness.folders import Folders
from rienda.harness.workspaces import default_workspace, existing_folder
from rienda.state.store import Store


def main(arguments: list[str]) -> int:
    description = "Turns a Pi session into a rienda session, with all its branches. The file stays as it is."
    parser = options.parser("import", description, "rienda import ~/.pi/agent/sessions/--home-me-shop--/*_1f3a.jsonl")
    parser.add_argument("file", metavar="FILE", help="a .jsonl file from ~/.pi/agent/sessions")
    parser.add_argument("--json", action="store_true", help="print the result as one object")
    parser.add_argument("--workspace", metavar="FOLDER", help="the project (default: where Pi worked, else this one)")
    args = parser.parse_args(arguments)
    session, folders = pi_sessions.read(args.file), Folders.of_user()
    cwd = existing_folder(args.workspace or (session.cwd if os.path.isdir(session.cwd) else "."))
    workspace = cwd if args.workspace else default_workspace(cwd, folders)
    imported = pi_sessions.save(session, Store(folders.project_data(workspace or cwd)), workspace)
    for problem in imported.lost:
        print(f"rienda: {inert(problem)}, and was left out", file=sys.stderr)
    if args.json:
        print(to_json(imported).decode())
        return 0
    resume = f"rienda --session {imported.session}" + " --workspace ." * bool(args.workspace)
    there = "" if cwd == existing_folder(".") else f"cd {shlex.quote(cwd)} && "
    print(inert(f"Imported {plural(imported.messages, 'message')}. To go on: {there}{resume}"))
    return 0
