"""A real speech model. `make test-voice` runs these, in an environment with the `voice` extra."""

import subprocess
import wave
from pathlib import Path

import av
import pytest
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from tests.rig import PROGRAM

MODEL = str(Path(__file__).parents[2] / ".venv/voice/whisper-tiny")
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SENTENCE = "Please book the train to London for tomorrow."
# By default the voice adds random noise, and the tiny model mishears some of those recordings.
SAME_EACH_TIME = SynthesisConfig(noise_scale=0, noise_w_scale=0)


@pytest.fixture(scope="module")
def note(tmp_path_factory):
    """A spoken sentence as an m4a file, which is what the app records."""
    folder = tmp_path_factory.mktemp("speech")
    model, config = (hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json"))
    with wave.open(str(folder / "note.wav"), "wb") as file:
        PiperVoice.load(model, config).synthesize_wav(SENTENCE, file, SAME_EACH_TIME)
    with av.open(folder / "note.wav") as source, av.open(str(folder / "note.m4a"), "w") as target:
        stream = target.add_stream("aac", rate=22050, layout="mono")
        for frame in (*source.decode(audio=0), None):
            target.mux(stream.encode(frame))
    return folder / "note.m4a"


def silence(path, seconds):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(16_000 * seconds))
    return path


def transcribe(path, model=MODEL):
    done = subprocess.run([*PROGRAM, "transcribe", "--model", model, path], capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_a_spoken_note_reaches_the_turn_as_words(rig, note):
    rig.start(transcribe_cmd=f"claw-bridge transcribe --model {MODEL}")
    turn = rig.turn_with(rig.send_file(note.read_bytes(), "voice.m4a", "audio/mp4"))
    [attachment] = turn["messages"][0]["attachments"]
    assert all(word in attachment["transcript"].lower() for word in ("train", "london", "tomorrow"))
    assert attachment["transcript"] in turn["prompt"]


def test_silence_has_no_words(tmp_path):
    done = transcribe(silence(tmp_path / "quiet.wav", 3))
    assert (done.returncode, done.stdout.strip()) == (0, "")


def test_a_recording_over_ten_minutes_is_refused(tmp_path):
    done = transcribe(silence(tmp_path / "long.wav", 605))
    assert done.returncode == 1 and "over 10 minutes" in done.stderr


@pytest.mark.parametrize("content", ["", "not a sound", "ffconcat version 1.0\nfile quiet.wav\n"])
def test_junk_and_playlists_are_refused(tmp_path, monkeypatch, content):
    monkeypatch.chdir(tmp_path)
    silence(tmp_path / "quiet.wav", 1)
    (tmp_path / "note.m4a").write_text(content)
    done = transcribe(tmp_path / "note.m4a")
    assert done.returncode == 1 and "is not audio" in done.stderr


def test_a_folder_without_a_model_is_named(note, tmp_path):
    done = transcribe(note, model=str(tmp_path))
    assert done.returncode == 1 and f"The model {tmp_path} could not be loaded" in done.stderr
