"""`rienda schema`: the JSON Schema of events and commands."""

import json

from rienda.cli import options


def main(arguments: list[str]) -> int:
    description = (
        "Prints the JSON Schema of the events of --mode json, and of the commands and responses of --mode rpc."
    )
    options.parser("schema", description, "rienda schema > rienda.schema.json").parse_args(arguments)
    from rienda.views.rpc.schema import schema

    print(json.dumps(schema(), indent=2))
    return 0
