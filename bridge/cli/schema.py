import argparse
import json

from bridge.config.home import Home
from bridge.formats.schemas import schema


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("format", choices=("turn", "request", "receipt"))


def run(home: Home, options: argparse.Namespace) -> None:
    print(json.dumps(schema(options.format), indent=2, ensure_ascii=False))
