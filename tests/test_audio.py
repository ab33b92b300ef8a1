import av
import numpy as np
import pytest
import soundfile
import soxr

from embstore import InputError
from embstore.ingest.audio import duration, read_span
from tests.support.corpora import noise, write_audio


def chirp(rate, seconds=2):
    """Every codec keeps it, and a shift of one sample changes it."""
    time = np.arange(round(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * (300 * time + 300 * time**2))).astype(np.float32)


def write_m4a(path, wave, rate):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("aac", rate=rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(wave[None], format="fltp", layout="mono")
        frame.rate, frame.pts = rate, 0
        file.mux(stream.encode(frame) + stream.encode())


@pytest.mark.parametrize(
    ("suffix", "rate"),
    [(".wav", 8000), (".wav", 44_100), (".flac", 22_050), (".wav", 96_000), (".mp3", 44_100)],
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
        ("a.mp3", 44_100, {}),
        ("a.ogg", 44_100, {}),
        ("a.opus", 48_000, {"subtype": "OPUS", "format": "OGG"}),
        ("a.m4a", 44_100, None),
        ("a.m4a", 16_000, None),
    ],
)
def test_every_format_keeps_the_clock_and_the_level(tmp_path, name, rate, kind):
    if kind is None:
        write_m4a(tmp_path / name, chirp(rate), rate)
    else:
        soundfile.write(tmp_path / name, chirp(rate), rate, **kind)
    assert duration(tmp_path / name) == pytest.approx(2, abs=0.002)
    for start, stop in [(0, 8000), (20_001, 30_000)]:
        error = read_span(tmp_path / name, start, stop) - chirp(16_000)[start:stop]
        assert error.std() < 0.03  # A shift of one sample gives 0.05 or more.


def test_spans_far_into_an_mp3_file_follow_the_file(tmp_path):
    for seed in (1, 2):
        path = write_audio(tmp_path / "a.mp3", noise(36, seed))
        whole = soundfile.read(path, dtype="float32")[0]
        for start in (550_000, 490_000, 520_001):
            span = read_span(path, start, start + 9000)
            np.testing.assert_allclose(span, whole[start : start + 9000], atol=1e-5)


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
