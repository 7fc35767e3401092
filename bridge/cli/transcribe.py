import argparse
from pathlib import Path

from bridge.basics.faults import BadUsage
from bridge.config.home import Home


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="a recording of up to 10 minutes")
    parser.add_argument(
        "--model", metavar="NAME_OR_FOLDER", default="base", help="a faster-whisper model (default: base)"
    )


def run(home: Home, options: argparse.Namespace) -> None:
    try:
        from bridge import speech
    except ModuleNotFoundError:
        raise BadUsage(
            "This needs the voice extra. Install the bridge again from its clone, as '.[voice]'."
        ) from None
    print(speech.words_in(speech.read_audio(options.file), options.model))
