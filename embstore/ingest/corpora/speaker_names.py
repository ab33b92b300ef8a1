"""Speakers for the utterances whose files do not name one."""

from pathlib import Path

import polars as pl

from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.paths import below
from embstore.inputs.patterns import first_groups
from embstore.inputs.text import composed
from embstore.schemas.errors import InputError, counted, listing


def speakers_from_paths(corpus: Corpus, pattern: str, top: Path) -> Corpus:
    """Take each from the first group of a regular expression, found in its path below `top`."""
    unnamed = corpus.unnamed
    if not unnamed.any():
        raise InputError("The corpus names all its speakers itself. Leave out --speaker.")
    paths = corpus.audio.filter(unnamed)["path"].unique(maintain_order=True)
    shown = [composed(Path(below(path, top)).as_posix()) for path in paths]
    speakers = dict(zip(paths, first_groups(pattern, shown, "--speaker"), strict=True))
    if unmatched := [each for each, name in zip(shown, speakers.values(), strict=True) if not name]:
        raise InputError(
            f"--speaker {pattern} finds no speaker in {listing(unmatched)}. It is a regular "
            "expression whose first group is the speaker, such as '([^/_]+)_' for ann_01.wav."
        )
    names = dict.fromkeys(speakers.values())
    return (
        corpus.with_speakers(corpus.by_path(speakers, pl.String), unnamed)
        .with_audio(
            speaker_from_folder=False, speaker_origin=pl.when(unnamed).then(pl.lit("pattern"))
        )
        .noting(f"--speaker finds {counted(len(names), 'speaker')}: {listing(names)}.")
    )


def speaker_notes(corpus: Corpus) -> list[str]:
    """Say which speakers are only a guess, since folds depend on them."""
    names = corpus.utterances["speaker"].filter(corpus.unnamed).unique(maintain_order=True)
    if names.is_empty():
        return []
    guess = f"Folder names stand for {counted(len(names), 'speaker')}: {listing(names, 3)}."
    folder = Path(corpus.audio["path"].filter(corpus.unnamed)[0]).parent
    if names.to_list() == [composed(folder.name)]:  # As against the layout ann/wav/1.wav.
        guess = f"Nothing says who speaks, and the files share one folder. {guess}"
    return [f"{guess} If that is wrong, name them with --speaker or --metadata."]
