from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from embstore import InputError
from embstore.schemas.grid import FrameGrid
from embstore.schemas.layers import format_layers, parse_layers
from embstore.schemas.window import RULES, Window
from embstore.store.format.clips import find_clips
from tests.support.stores import WAV2VEC2_GRID, WHISPER_GRID
from tests.support.windows import plain_frames

WINDOWS = st.one_of(
    st.just("P"),
    st.sampled_from(["P:25%", "P:50%", "P:33.333%", "P:25-75%", "P:12.5-13%", "P:0.1ms"]),
    st.integers(1, 200).map("P:{}ms".format),
    st.sets(st.integers(0, 100), min_size=2, max_size=2).map(
        lambda edges: "P:{}-{}%".format(*sorted(edges))
    ),
    st.builds(
        lambda anchor, edges: "P@{}:{}..{}ms".format(anchor, *(n / 2 for n in sorted(edges))),
        st.sampled_from(["start", "end", "50%", "33.3%"]),
        st.sets(st.integers(-200, 200), min_size=2, max_size=2),
    ),
)
GRIDS = st.sampled_from(
    [WAV2VEC2_GRID, WHISPER_GRID, FrameGrid(hop=5, first_centre=4.5, min_samples=9)]
)
# Multiples of 40 land on centres and midpoints, where ties are.
SAMPLES = st.one_of(st.integers(0, 3000), st.integers(0, 75).map(lambda steps: 40 * steps))


def select(window, start, end, frames, grid):
    chosen = Window.parse(window).select(*np.array([[start], [end], [frames]]), grid)
    return list(range(chosen.first[0], chosen.first[0] + chosen.count[0])), RULES[chosen.rule[0]]


@settings(max_examples=1500)
@given(WINDOWS, SAMPLES, SAMPLES, st.integers(1, 12), GRIDS)
def test_windows_equal_a_plain_loop(window, start, length, frames, grid):
    end = start + length // 4
    centres = [grid.first_centre + grid.hop * frame for frame in range(frames)]
    assert select(window, start, end, frames, grid) == plain_frames(window, start, end, centres)


@pytest.mark.parametrize(
    ("window", "start", "end", "expected"),
    [
        ("P", 200, 840, ([0, 1], "inside")),
        ("P:75-100%", 100, 500, ([0], "nearest in part")),
        ("P", 340, 380, ([0], "nearest in utterance")),
        ("P", 341, 381, ([1], "nearest in utterance")),
        ("P:500ms", 500, 900, ([1, 2], "inside")),
        ("P@start:-40..20ms", 840, 900, ([0, 1, 2], "inside")),
        ("P@end:-100..-90ms", 500, 900, ([0], "nearest in utterance")),
        ("P@end:-20..0ms+20ms", 500, 900, ([3], "inside")),
    ],
)
def test_cases_worked_by_hand(window, start, end, expected):
    assert select(window, start, end, 10, WAV2VEC2_GRID) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "C1:", "C1:50", "C1:0%", "C1:150%", "C1:75-25%", "C1:0ms"),
        *("C1@end", "C1@mid:0..9ms", "C1@101%:0..9ms", "C1@end:9..9ms", "C1@end:0..9"),
    ],
)
def test_bad_windows_are_refused(text):
    with pytest.raises(InputError, match="window"):
        Window.parse(text)


@pytest.mark.parametrize(
    ("context", "heard", "frames"), [("clips", (2360, 3640), 3), ("cutoff", (0, 3640), 4)]
)
def test_an_anchored_window_is_its_own_clip_and_ends_a_cut_off(context, heard, frames):
    feature_set = SimpleNamespace(grid=WAV2VEC2_GRID, context=context, padded_to=0)
    spans = pl.DataFrame({"start": [1000], "end": [3000], "length": [9000]})
    clips = find_clips(feature_set, spans, Window.parse("P@end:-40..40ms"))
    assert clips.table.select("start", "stop").row(0) == heard
    assert clips.frames.count.tolist() == [frames]


@given(st.sets(st.integers(0, 48), min_size=1))
def test_layer_lists_survive_printing(layers):
    assert list(parse_layers(format_layers(layers))) == sorted(layers)
