"""Speech to text with faster-whisper, which the `voice` extra installs. Only `transcribe` imports this."""

import os
import sys
from pathlib import Path

import av
import faster_whisper
import huggingface_hub
import numpy
from faster_whisper.utils import available_models
from numpy.typing import NDArray

from bridge.basics.faults import Fault

SAMPLE_RATE = 16_000
MOST_MINUTES = 10
# A playlist is a format too, and would have FFmpeg open any file or address that its sender names.
FORMATS = "aac,aiff,amr,caf,flac,matroska,mov,mp3,ogg,wav"


def read_audio(path: Path) -> NDArray[numpy.float32]:
    """Decodes a file, and stops at the limit. A header's own word on the length cannot be trusted."""
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    pieces = []
    samples = 0
    path.open("rb").close()  # A file that is missing or locked gets the usual error.
    try:
        with av.open(f"file:{path}", "r", options={"format_whitelist": FORMATS}) as container:
            for frame in container.decode(audio=0):
                pieces += [piece.to_ndarray()[0] for piece in resampler.resample(frame)]
                samples += frame.samples * SAMPLE_RATE / frame.sample_rate
                if samples > MOST_MINUTES * 60 * SAMPLE_RATE + SAMPLE_RATE:
                    raise Fault(f"{path.name} is over {MOST_MINUTES} minutes long. Send it in shorter parts.")
    except (av.FFmpegError, IndexError, ValueError):
        pieces = []
    if not pieces:
        raise Fault(f"{path.name} is not audio that can be read. Give an m4a, ogg, mp3, flac or wav file.")
    return numpy.concatenate(pieces)


def words_in(audio: NDArray[numpy.float32], model: str) -> str:
    """Returns what is said. Without the filter for voices, Whisper would invent words for silence."""
    segments, _ = _load(model).transcribe(audio, beam_size=1, vad_filter=True)
    return "".join(segment.text for segment in segments).strip()


def _load(model: str) -> faster_whisper.WhisperModel:
    try:
        folder = model if os.path.isdir(model) else _fetched(model)
        return faster_whisper.WhisperModel(folder, device="cpu", compute_type="int8")
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise Fault(
            f"The model {model} could not be loaded ({cause}). Check the network, and give --model one of "
            f"{', '.join(available_models())}, or a folder with a CTranslate2 model."
        ) from None


def _fetched(model: str) -> str:
    """Returns the model's folder. faster-whisper would download it in silence, so the hub is called directly."""
    repository = faster_whisper.utils._MODELS.get(model, model)
    try:
        folder: str = huggingface_hub.snapshot_download(repository, local_files_only=True)
        if os.path.exists(os.path.join(folder, "model.bin")):
            return folder
    except FileNotFoundError:
        pass
    print(f"Fetching {repository}. This happens once.", file=sys.stderr)
    return str(huggingface_hub.snapshot_download(repository))
