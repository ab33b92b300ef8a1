from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import soxr

from embstore import InputError
from embstore.ingest.audio import duration, read_span
from embstore.ingest.corpora import read_corpus
from embstore.ingest.corpora.reading import Reading
from tests.support.corpora import noise, write_audio, write_encoded


def chirp(rate, seconds=2):
    """Every codec keeps it, and a shift of one sample changes it."""
    time = np.arange(round(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * (300 * time + 300 * time**2))).astype(np.float32)


@pytest.mark.parametrize(
    ("suffix", "rate"),
    [(".wav", 8000), (".wav", 44_100), (".flac", 22_050), (".wav", 96_000)],
)
def test_a_span_equals_that_slice_of_the_whole_file(tmp_path, suffix, rate):
    channels = np.stack([noise(4.0001, seed, rate) for seed in (1, 2)], axis=1)
    path = write_audio(tmp_path / f"a{suffix}", channels, rate)
    whole = soxr.resample(soundfile.read(path, dtype="float32")[0].mean(1), rate, 16_000)
    end = round(duration(path) * 16_000)
    for start, stop in [(0, 777), (23_457, 31_001), (50_001, end)]:
        np.testing.assert_allclose(read_span(path, start, stop), whole[start:stop], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "rate", "kind"),
    [
        ("a.wav", 8000, {"subtype": "ULAW"}),
        ("a.wav", 11_025, {"subtype": "PCM_U8"}),
        ("a.WAV", 48_000, {"subtype": "PCM_24", "format": "WAVEX"}),
        ("a.wav", 96_000, {"subtype": "DOUBLE"}),
        ("a.wav", 16_000, {"format": "NIST"}),
        ("a.sph", 8000, {"subtype": "ULAW", "format": "NIST"}),
        ("a.flac", 88_200, {"subtype": "PCM_24"}),
        ("a.aiff", 44_100, {}),
        ("a.ogg", 44_100, {}),
        ("a.opus", 48_000, {"subtype": "OPUS", "format": "OGG"}),
        ("a.m4a", 44_100, "aac"),
        ("a.m4a", 16_000, "aac"),
        ("a.mp4", 48_000, "aac"),
        ("a.webm", 48_000, "libopus"),
        ("a.mkv", 44_100, "flac"),
    ],
)
def test_every_format_keeps_the_clock_and_the_level(tmp_path, name, rate, kind):
    if isinstance(kind, str):
        write_encoded(tmp_path / name, chirp(rate), rate, kind)
    else:
        soundfile.write(tmp_path / name, chirp(rate), rate, **kind)
    assert duration(tmp_path / name) == pytest.approx(2, abs=0.002)
    for start, stop in [(0, 8000), (20_001, 30_000)]:
        error = read_span(tmp_path / name, start, stop) - chirp(16_000)[start:stop]
        assert error.std() < 0.03  # A shift of one sample gives 0.05 or more.


def test_a_span_of_webm_is_exact_although_its_times_are_rounded():
    path = write_encoded(Path("a.webm"), noise(5, rate=44_100), 44_100, "flac", format="matroska")
    with av.open(path) as file:
        blocks = [each.to_ndarray()[0] for each in file.decode(audio=0)]
    whole = np.concatenate(blocks) / -np.iinfo(blocks[0].dtype).min
    whole = soxr.resample(whole, 44_100, 16_000)
    for start, stop in [(0, 777), (23_457, 31_001), (60_001, 80_000)]:
        np.testing.assert_allclose(read_span(path, start, stop), whole[start:stop], atol=1e-5)


@pytest.mark.parametrize(("name", "codec"), [("a.webm", "libopus"), ("a.aac", "aac")])
def test_a_late_span_of_a_lossy_stream_is_where_the_whole_has_it(name, codec):
    path = write_encoded(Path(name), chirp(48_000, 8), 48_000, codec)
    whole = read_span(path, 0, 128_000)
    for start in (9400, 13_000, 100_003):
        assert (read_span(path, start, start + 5000) - whole[start : start + 5000]).std() < 0.003


@pytest.mark.parametrize(
    ("codec", "format"),
    [("aac", "mp4"), ("libopus", "webm"), ("libmp3lame", "mp3"), ("pcm_s16le", "wav")],
)
@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.m4a"])
def test_the_content_chooses_the_decoder(codec, format, name):
    right = write_encoded(Path(f"b.{format}"), chirp(16_000, 1), 16_000, codec)
    Path(name).write_bytes(right.read_bytes())
    assert duration(Path(name)) == pytest.approx(1, abs=0.1)
    np.testing.assert_array_equal(read_span(Path(name), 0, 9000), read_span(right, 0, 9000))


def test_a_playlist_opens_no_other_file():
    write_audio(Path("b.wav"), noise(1))
    Path("a.mp4").write_text("ffconcat version 1.0\nfile b.wav\n")
    with pytest.raises(InputError, match="cannot be decoded"):
        duration(Path("a.mp4"))


def test_a_flac_file_that_states_no_length_has_the_one_that_decodes():
    path = write_audio(Path("a.flac"), noise(3))
    whole, data = soundfile.read(path, dtype="float32")[0], bytearray(path.read_bytes())
    data[22:26] = bytes(4)
    path.write_bytes(data)
    assert duration(path) == 3
    for start in (0, 40_000):
        np.testing.assert_array_equal(read_span(path, start, 48_000), whole[start:])


@pytest.mark.parametrize("format", ["WAV", "WAVEX", "AIFF", "NIST"])
def test_a_file_that_is_cut_off_is_a_failure(format):
    soundfile.write("a.wav", noise(1), 16_000, "PCM_16", format=format)
    Path("a.wav").write_bytes(Path("a.wav").read_bytes()[:-12_800])
    with pytest.raises(InputError, match=r"a.wav is cut off.*1.000 s.*0.600 s"):
        duration(Path("a.wav"))


@pytest.mark.parametrize(
    ("size", "tail", "is_read"),
    [
        (0xFFFFFFFF, b"", True),
        (0x7FFFF000, b"", True),
        (32_000, b"LIST" + (4000).to_bytes(4, "little") + bytes(4000), True),
        (32_000, b"ID3" + bytes(4000), True),
        (0, b"", False),
        (8000, b"", False),
    ],
    ids=range(6),
)
def test_a_wav_header_never_hides_sound(size, tail, is_read):
    soundfile.write("a.wav", noise(1), 16_000, "PCM_16")
    data = Path("a.wav").read_bytes()
    Path("a.wav").write_bytes(data[:40] + size.to_bytes(4, "little") + data[44:] + tail)
    if is_read:
        assert duration(Path("a.wav")) == 1
    else:
        with pytest.raises(InputError, match=r"The header of a\.wav"):
            duration(Path("a.wav"))


def test_channels_that_cancel_fail_until_one_is_chosen(cli):
    write_audio(Path("corpus/a.wav"), np.stack([noise(1), -0.9 * noise(1)], axis=1))
    write_audio(Path("corpus/mono.wav"), noise(1, 1))
    assert "--channel 1" in cli("ingest", "corpus", "--model", "mfcc", status=1).output
    cli("ingest", "corpus", "--model", "mfcc", "--channel", "2")
    assert read_corpus(Path("corpus"), Reading(channel=2)).audio["channel"].to_list() == [1, None]
    with pytest.raises(InputError, match="has 2 channels"):
        read_corpus(Path("corpus"), Reading(channel=3))


@pytest.mark.parametrize("count", [2, 32])
def test_silent_channels_do_not_cancel(count):
    channels = np.zeros((16_000, count), np.float32)
    channels[:, 0] = noise(1)
    span = read_span(write_audio(Path("a.wav"), channels), 0, 16_000)
    np.testing.assert_allclose(span, noise(1) / count)


def test_utterances_have_their_recordings_rate_and_a_video_yields_to_its_sound_file():
    write_audio(Path("corpus/a.wav"), noise(1, rate=8000), 8000)
    for name in ("a", "b"):
        write_encoded(Path(f"corpus/{name}.mp4"), noise(1, rate=22_050), 22_050, "aac")
    corpus = read_corpus(Path("corpus"))
    assert corpus.utterances.select("utterance", "sample_rate").rows() == [
        ("a", 8000),
        ("b", 22_050),
    ]
    assert not corpus.failures


def test_a_channel_is_read_alone(tmp_path):
    path = write_audio(tmp_path / "a.wav", np.stack([noise(1, 1), noise(1, 2)], axis=1))
    np.testing.assert_array_equal(read_span(path, 0, 16_000, channel=1), noise(1, 2))


def test_audio_that_ends_early_is_an_error(tmp_path):
    with pytest.raises(InputError, match=r"a.wav is cut short.*1.000 s"):
        read_span(write_audio(tmp_path / "a.wav", noise(1)), 0, 20_000)


@pytest.mark.parametrize("name", ["a.wav", "a.m4a", "a.mp3"])
@pytest.mark.parametrize("data", [b"", b"not audio" * 200])
def test_what_is_not_audio_is_named(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=f"{name} cannot be"):
        duration(tmp_path / name)


def test_shortened_sphere_names_its_remedy(tmp_path):
    header = b"NIST_1A\n   1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    (tmp_path / "a.sph").write_bytes(header.ljust(2048))
    with pytest.raises(InputError, match="sph2pipe"):
        duration(tmp_path / "a.sph")
