"""Each job on 6 and on 52 minutes of real speech, as a whole command and as a call from Python."""

import shlex
import shutil
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path

import polars as pl

import embstore
from benchmarks._speech import lacks_speech, store_of
from benchmarks.harness import command, timed

PHONES = "--tokens phones --find arpabet=true"
TIME = "phone@start:-40..40ms"


def run(device: object) -> None:
    if lacks_speech("Each job"):
        return
    for store in [store_of("timit"), store_of("librispeech")]:
        print(f"{store.name}, {embstore.find_tokens(store, 'phones').height:,} phones")
        with tempfile.TemporaryDirectory() as temporary, chdir(temporary):
            for line, call in _jobs(store).items():
                whole = timed(command, *shlex.split(line), "--store", store).seconds
                shutil.rmtree("results", ignore_errors=True)  # It keeps finished fits.
                inside = timed(call).seconds
                print(f"  {line}: {whole:.2f} s, and {inside:.2f} s in Python", flush=True)


def _jobs(store: Path) -> dict[str, Callable[[], object]]:
    """Each command with its function. Both write their results, in the working folder."""
    import embstore.api._probe_results  # So that no call pays for the import of torch.

    phones = embstore.find_tokens(store, "phones", arpabet=True)
    drawn = phones.sample(200, seed=0)
    drawn.select("token", vowel=pl.col("phone").str.contains("^[AEIOU]")).write_csv("codes.csv")
    first, speakers = phones["token"][0], phones["speaker"].unique().sort()
    reference = f"speaker < '{speakers[len(speakers) // 2]}'"
    on = partial(partial, store=store, tokens="phones", find={"arpabet": True}, out=True)
    probe = on(embstore.probe, label="phone")
    return {
        "info": lambda: embstore.open(store)._repr_html_(),
        "verify": partial(embstore.verify, store),
        "tokens phones --out a.csv": on(embstore.checking_sheet, out="b.csv"),
        f"export {PHONES} --layers 6 --out a.parquet": on(
            embstore.export, layers=6, out="b.parquet"
        ),
        f"probe {PHONES} --label phone --classifier lda": partial(probe, classifier="lda"),
        f"probe {PHONES} --label phone --layers 6 --time {TIME}": partial(
            probe, layers=6, time=TIME
        ),
        f"code {PHONES} --codes codes.csv --label vowel": on(
            embstore.code, codes="codes.csv", label="vowel"
        ),
        f"similar {PHONES} --to {first}": on(embstore.similar, to=first, out=None),
        f"measure abx {PHONES} --layers 6": on(embstore.measure, kind="abx", layers=6),
        f'distance --tokens words --match word --layers 6 --reference "{reference}"': on(
            embstore.distance,
            tokens="words",
            find=None,
            match="word",
            reference=reference,
            layers=6,
        ),
    }
