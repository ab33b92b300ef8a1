"""What people call the columns that embstore knows."""

import re
from collections.abc import Iterable

COMMON_NAMES = {
    "token": "token_id",
    "utterance": "utterance_id utt utt_id",
    "recording": "recording_id recording_name",
    "audio": "file file_name path file_path audio_file audio_file_name audio_path audio_file_path "
    "sound_file wav wav_file wav_path",
    "speaker": "speaker_id speaker_name spk spk_id spkr talker participant participant_id "
    "client_id",
    "text": "transcript transcription sentence",
    "channel": "",
    "start": "begin beg tmin xmin start_time begin_time st_time onset",
    "end": "tmax xmax end_time en_time offset stop",
    "duration": "dur",
}
"""Each of our names, and the others that stand for it."""


def key(header: str) -> str:
    """What is compared: Start time, start_time and R's Start.time are one name."""
    return re.sub(r"[\W_]", "", header.casefold())


def words(header: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold())


_MEANINGS = {
    key(each): ours for ours in COMMON_NAMES for each in f"{ours} {COMMON_NAMES[ours]}".split()
}


def meaning(header: str) -> str | None:
    return _MEANINGS.get(key(header))


def standing_for(name: str, headers: Iterable[str]) -> list[str]:
    """The headers that spell our name, else those that are another name for it."""
    found = [each for each in headers if meaning(each) == name]
    return [each for each in found if key(each) == name] or found
