"""Made-up corpora with all seven clusters, and states with effects planted in them."""

from types import SimpleNamespace
from zlib import crc32

import numpy as np
import polars as pl

from embstore.english.lexicon import pronunciations
from embstore.schemas.tables import INTERVALS, UTTERANCES
from tests.support.corpora import write_aligned
from tests.support.stores import WAV2VEC2_GRID

WORDS = {
    "nd": "hand land band sand friend end kind mind wind sound round pound".split(),
    "nt": "want point tent rent paint count front hint hunt plant print cent".split(),
    "st": "test best rest west nest list fast cost trust dust".split(),
    "ft": "gift lift soft shift".split(),
    "sk": "desk risk task mask".split(),
    "pt": "script adopt accept adapt".split(),
    "mp": "camp jump lamp pump".split(),
}
_NEXT = ("it", "to", "my", None)


def by_chance(speaker, word, c1_seconds, random):
    return random.random() < 0.5


def cluster_corpus(speakers=16, utterances=10, tokens=5, reduces=by_chance, words=None, seed=0):
    """Each utterance has `tokens` words with a cluster. Speakers are numbered from 0."""
    random = np.random.default_rng(seed)
    words = words or [word for each in WORDS.values() for word in each]
    rows = {"utterances": [], "words": [], "phones": []}

    def say(name, word, phones, time):
        edges = (time + np.cumsum([0, *(seconds for _, seconds in phones)])).round(3).tolist()
        rows["words"].append((name, edges[0], edges[-1], word))
        rows["phones"] += [(name, *edges[n : n + 2], phone) for n, (phone, _) in enumerate(phones)]
        return edges[-1]

    for speaker, number in np.ndindex(speakers, utterances):
        name, time = f"s{speaker}-{number}", 0.1
        for word in (words[each] for each in random.integers(len(words), size=tokens)):
            *stem, c1, c2 = pronunciations(word)[0]
            c1_seconds = random.integers(8, 17) / 100
            phones = [*((phone, 0.03) for phone in stem), (c1, c1_seconds), (c2, 0.03)]
            reduced = reduces(speaker, word, c1_seconds, random)
            time = say(name, word, phones[:-1] if reduced else phones, time)
            if after := _NEXT[random.integers(len(_NEXT))]:
                time = say(name, after, [(each, 0.03) for each in pronunciations(after)[0]], time)
            else:
                time += 0.05
        rows["utterances"].append((name, name, f"s{speaker}", 0.0, round(time + 0.1, 3)))
    table = pl.DataFrame(rows.pop("utterances"), UTTERANCES, orient="row")
    even = pl.col("speaker").str.slice(1).cast(pl.Int64) % 2 == 0
    return SimpleNamespace(
        utterances=table.with_columns(
            region=pl.when(even).then(pl.lit("north")).otherwise(pl.lit("south"))
        ),
        **{tier: pl.DataFrame(each, INTERVALS, orient="row") for tier, each in rows.items()},
    )


def plant(states, tokens, layer, effect, start="CC_start", end="CC_end"):
    """Add `effect(token)`, a number or a vector, to one layer of each token's frames."""
    for token in tokens.iter_rows(named=True):
        frames = states[token["utterance"]]
        times = WAV2VEC2_GRID.times(0, len(frames))
        frames[(token[start] <= times) & (times < token[end]), layer] += effect(token)


def signature(column, features, size=3):
    """An effect that tells each value of a column from the others."""
    vectors = {}
    random = np.random.default_rng(0)
    return lambda token: vectors.setdefault(token[column], size * random.standard_normal(features))


def write_corpus(folder, corpus):
    """As noise with TextGrids, in a folder for each speaker."""
    for name, speaker, end in corpus.utterances.select("utterance", "speaker", "end").rows():
        tiers = {
            tier: getattr(corpus, tier).filter(utterance=name).drop("utterance").rows()
            for tier in ("words", "phones")
        }
        write_aligned(folder / speaker / f"{name}.wav", end, tiers, seed=crc32(name.encode()))
