"""From `--workspace` to a project's sessions. No settings are read, so none can stand in the way."""

import argparse

from rienda.harness.folders import Folders
from rienda.harness.workspaces import default_workspace, existing_folder
from rienda.state.store import Store


def add_workspace_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workspace", metavar="FOLDER", help="the project (default: the git root, else this folder)")


def find_store(args: argparse.Namespace) -> Store:
    cwd, folders = existing_folder(args.workspace or "."), Folders.of_user()
    return Store(folders.project_data(cwd if args.workspace else default_workspace(cwd, folders) or cwd))
