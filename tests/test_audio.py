import numpy as np
import pytest
import soundfile
import soxr

from embstore import InputError
from embstore.ingest.audio import duration, read_span
from tests.support.corpora import noise, write_audio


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


def test_audio_that_ends_early_is_an_error(tmp_path):
    with pytest.raises(InputError, match=r"a.wav is cut short.*1.000 s"):
        read_span(write_audio(tmp_path / "a.wav", noise(1)), 0, 20_000)
