"""`rienda models`, also `rienda --list-models`: the models that can be used here."""

import asyncio

from rienda.cli import options
from rienda.cli.projects import find_project
from rienda.core.errors import RiendaError
from rienda.core.text import inert, to_json
from rienda.harness.model_choices import available_models


def main(arguments: list[str]) -> int:
    description = "Lists the models of your roles, of providers with keys and of your own servers."
    parser = options.parser("models", description, "rienda models sonnet")
    parser.add_argument("search", nargs="*", help="words that the name must hold")
    parser.add_argument("--json", action="store_true")
    options.add_project_flags(parser)
    args = parser.parse_args(arguments)
    project, words = find_project(options.project_arguments(args)), " ".join(args.search).lower().split()
    choices = asyncio.run(available_models(project.settings))
    found = [choice for choice in choices if all(word in choice.name.lower() for word in words)]
    if args.json:
        print(to_json(found).decode())
        return 0
    if not found:
        matching = f" matches {' '.join(words)!r}" if choices else " was found"
        raise RiendaError(f"no model{matching}. A provider's models are listed once it has a key: see `rienda login`")
    rows = [("model", "context", "in / out, per million tokens")]
    rows += [(inert(c.name), f"{c.context:,}" if c.context else "?", c.price or "?") for c in found]
    width = max(len(name) for name, _, _ in rows)
    print("\n".join(f"{name:<{width}}  {context:>10}  {price}" for name, context, price in rows))
    return 0
