"""`rienda install`: adds, lists, updates and removes packages of extensions, skills and prompts; adds extras."""

import argparse
import sys

from msgspec.structs import replace

from rienda.cli import options
from rienda.core.errors import RiendaError, UsageError
from rienda.core.extras import EXTRAS
from rienda.core.text import inert, to_json, without_credentials
from rienda.harness.extensions.packages import Package, Packages
from rienda.harness.folders import Folders


def main(arguments: list[str]) -> int:
    description = (
        "Installs a pinned copy of a package's extensions/, skills/, prompts/ and agents/, for all your projects.\n"
        "An extension runs outside the sandbox, with your rights: install only what you trust."
    )
    parser = options.parser("install", description, "rienda install https://git.example.com/team/tools.git --ref v2")
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("source", nargs="?", metavar="SOURCE", help="a git URL, a folder, or one extension's file")
    choice.add_argument("--list", action="store_true", help="show what is installed")
    choice.add_argument("--update", nargs="*", metavar="NAME", help="fetch these, or all, again and move their pins")
    choice.add_argument("--remove", metavar="NAME", help="remove one")
    extras = [*EXTRAS, "all"]
    choice.add_argument(
        "--extra", nargs="+", choices=extras, metavar="NAME", help=f"add parts of rienda itself: {', '.join(extras)}"
    )
    parser.add_argument("--ref", help="a branch, tag or commit (default: the repository's default branch)")
    parser.add_argument("--name", help="(default: the last part of SOURCE)")
    parser.add_argument("--json", action="store_true", help="with --list: print JSON")
    args = parser.parse_args(arguments)
    if (args.ref or args.name) and args.source is None:
        raise UsageError("--ref and --name go with a SOURCE")
    if args.extra:
        from rienda.cli.extras import install_extras

        install_extras(args.extra)
        return 0
    try:
        return _act(args, Packages(Folders.of_user()))
    except OSError as error:
        raise RiendaError(f"the packages cannot be changed or read: {error}") from None


def _act(args: argparse.Namespace, packages: Packages) -> int:
    if args.update is not None:
        return max((_update(name, packages) for name in args.update or packages.installed()), default=0)
    if args.remove is not None:
        packages.remove(args.remove)
        print(f"Removed {args.remove}.")
    elif not args.list:
        print("Installed", _described(packages.install(args.source, args.ref, args.name)))
    elif args.json:
        print(
            to_json(
                [replace(one, source=without_credentials(one.source)) for one in packages.installed().values()]
            ).decode()
        )
    else:
        print("\n".join(map(_described, packages.installed().values())) or "No packages are installed.")
    return 0


def _update(name: str, packages: Packages) -> int:
    """One that fails does not hold up the others."""
    before = packages.installed().get(name)
    try:
        after = packages.update(name)
    except RiendaError as error:
        print(inert(f"rienda: {name} is not updated: {error}"), file=sys.stderr)
        return 1
    print(f"{name} is up to date." if before == after else f"Updated {_described(after)}")
    return 0


def _described(package: Package) -> str:
    origin = without_credentials(package.source) + (f" ({package.ref})" if package.ref else "")
    return inert("\n  ".join((f"{package.name} at {package.pin[:12]}, from {origin}", *package.holds)))
