"""`expctl schema`: JSON Schema, with which an editor completes and checks experiment files."""

import argparse
import json

from expctl.config.json_schema import json_schema


def main(arguments: list[str]) -> int:
    argparse.ArgumentParser(
        prog="expctl schema",
        description="Print the JSON Schema of experiment files. Save it as expctl.schema.json, and "
        "begin a file with: # yaml-language-server: $schema=expctl.schema.json",
    ).parse_args(arguments)
    print(json.dumps(json_schema(), indent=2, ensure_ascii=False))
    return 0
