"""From `--workspace` to a project's sessions. No settings are read, so none can stand in the way."""

import argparse

from rienda.harness.folders import Folders
from rienda.harness.workspaces import default_workspace, existing_folder
from rienda.state.store import Store


def add_workspace_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workspace", metavar="FOLDER", help="the project (default: the git root, else this folder)")


def find_workspace(args: argparse.Namespace) -> str:
    cwd = existing_folder(args.workspace or ".")
    return cwd if args.workspace else default_workspace(cwd, Folders.of_user()) or cwd


def find_store(args: argparse.Namespace) -> Store:
    return Store(Folders.of_user().project_data(find_workspace(args)))
