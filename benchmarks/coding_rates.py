"""How often the intervals of corrected rates hold the truth, in simulations."""

import numpy as np

from embstore.probes.coding.rates import MIN_RANDOM, Sample, corrected
from tests.support.coding import population

SIMULATIONS = 500
CASES = {
    "a model that is biased for group b": {"bias": 2},
    "the same, with 5 speakers a group": {"bias": 2, "speakers": 10},
    "the same, with 80 codes": {"bias": 2, "codes": 80},
    "the same, with rates of 4% and 10%": {"bias": 2, "odds": (-3.4, -2.4)},
    "a good model and 60 speakers": {"skill": 3, "speakers": 60},
    "a useless model": {"skill": 0},
}


def run(device) -> None:
    print(f"Corrected rates of two groups, {SIMULATIONS} simulations each")
    for name, case in CASES.items():
        held, widths = {"a": [], "b": []}, []
        for seed in range(SIMULATIONS):
            tokens, codes, guesses, truth = population(seed, **case)
            heard = codes["code"].cast(float).to_numpy()
            heard, speakers = np.c_[1 - heard, heard], tokens["speaker"].to_numpy()
            for group in held:
                own = (tokens["group"] == group).to_numpy()
                drawn = ~np.isnan(heard[own, 0])
                if drawn.sum() >= MIN_RANDOM:
                    (_, low, high), plain = (
                        corrected(Sample(heard[own], guess, drawn, speakers[own]))[:, 1]
                        for guess in (guesses.held_out[own], 0 * guesses.held_out[own])
                    )
                    held[group].append(low <= truth[group] <= high)
                    widths.append([high - low, plain[2] - plain[1]])
        width, plain = 100 * np.mean(widths, axis=0)
        print(
            f"  {name}: held {np.mean(held['a']):.1%} and {np.mean(held['b']):.1%} of "
            f"{len(widths)}; {width:.1f} points wide, and {plain:.1f} from the codes alone",
            flush=True,
        )
