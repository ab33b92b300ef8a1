"""What the formats share that are a list of lines, each with its times and perhaps its speaker."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from embstore.ingest.corpora.alignment import Annotation, Interval, Recording, Speech, split
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.tiers.speech import assign_channels
from embstore.schemas.errors import InputError


def from_lines(
    lines: Iterable[tuple[str | None, Interval]],
    recording: Recording,
    reading: Reading,
    place: str,
    words: Mapping[str | None, Sequence[Interval]] | None = None,
) -> Annotation:
    """An utterance for each line. `words` has each speaker's, where the file has any."""
    by_speaker = defaultdict(list)
    for speaker, line in lines:
        by_speaker[speaker].append(line)
    speakers = [Speech(name) for name in by_speaker]
    for each in speakers:
        own = {"lines": by_speaker[each.speaker], "words": (words or {}).get(each.speaker, ())}
        for kind, intervals in own.items():
            each.take(kind, sorted(intervals), recording.seconds, place, may_overlap=True)
    if not any(speakers):
        raise InputError(
            f"{place} has no text with times. Take the audio alone with --format audio."
        )
    if reading.channel_per_speaker:
        assign_channels([each for each in speakers if each.speaker], recording, place)
    utterances = [each for speech in speakers for each in split(recording, speech, place)]
    if any(by_speaker):  # Among named speakers, a folder's name would be one more.
        for one in utterances:
            if one.speaker is None and not one.fault:
                one.fault = f"{place}: the line at {one.start:.3f} s has no speaker. Name one."
    return Annotation(sorted(utterances, key=lambda each: each.start))
