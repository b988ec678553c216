"""`expctl schema`: JSON Schema, with which an editor completes and checks experiment files."""

import json

from expctl.cli.arguments import SchemaArguments
from expctl.config.json_schema import json_schema


def main(arguments: SchemaArguments) -> int:
    print(json.dumps(json_schema(), indent=2, ensure_ascii=False))
    return 0
