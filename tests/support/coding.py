"""Made-up populations with a known rate, and a coder whose errors are known too."""

import numpy as np
import polars as pl
from scipy import special

from embstore.probes.coding.guesses import Guesses
from embstore.tokens.codes import no_codes

CLASSES = pl.Series([False, True])


def population(seed, *, speakers=20, tokens=2000, codes=200, odds=(-1, 0.5), spread=0.7, **coder):
    """Tokens, random codes, guesses, and the true rate among all speakers of groups a and b.

    The coder has a `skill`, a `bias` for group b, and a bias of its own for each speaker.
    """
    random = np.random.default_rng(seed)
    talk = random.gamma(3, size=speakers)
    speaker = random.choice(speakers, tokens, p=talk / talk.sum())
    group = speaker % 2
    own = np.array(odds)[group] + spread * random.standard_normal(speakers)[speaker]
    truth = random.random(tokens) < special.expit(own)
    heard = coder.get("skill", 2) * (2 * truth - 1) + 1.5 * random.standard_normal(tokens)
    heard += coder.get("bias", 0) * group + spread * random.standard_normal(speakers)[speaker]
    chances = special.expit(np.c_[-heard, heard])
    table = pl.DataFrame({"speaker": speaker, "group": np.array(["a", "b"])[group]})
    table = table.with_columns(token=pl.row_index(), utterance=pl.row_index(), truth=truth)
    drawn = pl.when(pl.row_index() < codes)
    sheet = no_codes(table).with_columns(
        code=drawn.then(table["truth"]), drawn=drawn.then(pl.lit("random"))
    )
    grid = spread * special.ndtri((np.arange(1000) + 0.5) / 1000)
    rates = {name: special.expit(each + grid).mean() for name, each in zip("ab", odds, strict=True)}
    return table, sheet, Guesses(CLASSES, chances, chances, np.array([0.5, 0.5])), rates
