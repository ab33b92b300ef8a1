"""How good a model is, from its cross-validation. Each part is worked out when asked for."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import polars as pl
from sklearn.metrics import cohen_kappa_score

from embstore.probes.analysis.bootstrap import Estimate, estimate
from embstore.probes.analysis.estimates import group_columns
from embstore.probes.analysis.scores import METRICS
from embstore.probes.coding.training import Training
from embstore.probes.coding.views import Views
from embstore.probes.design.experiments import Design
from embstore.probes.design.folds import Mask
from embstore.probes.design.studied_corpus import StudiedCorpus
from embstore.probes.design.window_pairs import window_pairs
from embstore.probes.fit.baselines import baseline_curves, baseline_jobs, column_title, columns
from embstore.probes.fit.curve import JOINT, Curve
from embstore.probes.fit.fit_queue import FitQueue
from embstore.probes.recipes.recipe import Experiment, Folds, Metric
from embstore.tokens.codes import spelt_like
from embstore.tokens.coding_job import Job
from embstore.tokens.found import Found

DOUBT = 0.1
"""A code is doubted below this probability, with all classes taken as equally common."""
DOUBT_ERRORS = 3
"""A number is doubted beyond this many of the model's typical errors."""

_MAX_GROUPS = 12
_MIN_IN_GROUP = 10
_BINS = 5


@dataclass(frozen=True, eq=False)
class Quality:
    corpus: StudiedCorpus
    job: Job
    views: Views
    training: Training
    by: Sequence[str]

    @property
    def metric(self) -> Metric:
        return METRICS[self.design.label_type][0]

    @cached_property
    def design(self) -> Design:
        """The coded tokens as an experiment, which gives them a probe's baselines and intervals."""
        training, label = self.training, self.job.label
        labels = training.codes["code"].drop_nulls().alias(label)
        tokens = self.job.tokens[training.rows].with_columns(labels)
        experiment = Experiment(
            name="coding",
            tokens="codes",
            label=label,
            windows=tuple(self.views.windows[:1]),
            folds=Folds(count=len(training.splits), by=training.unit, given=False),
        )
        own = Found(tokens), training.label_type, labels, training.splits, tokens
        return Design(self.corpus, experiment, None, *own)

    @cached_property
    def curve(self) -> Curve:
        predicted = self.training.predicted[None].astype(np.float64)
        window, splits = self.views.windows[0], self.training.splits
        return Curve(self.design, "coder", self.views.model, window, [], splits, predicted)

    def estimate(self, curve: Curve, among: Mask | bool = True) -> Estimate:
        seed = self.training.examples.seed
        return estimate(curve, self.metric, seed, self.training.scored & among).mean

    @cached_property
    def scores(self) -> pl.DataFrame:
        """Of all tokens, and then of each group. `low` and `high` are of the first score."""
        training, rows = self.training, []
        for column, group, members in self._groups():
            tested, found = training.scored & members, self.estimate(self.curve, members)
            row: dict[str, object] = {"by": column, "group": group, "codes": int(tested.sum())}
            row |= {self.metric: found.value, "low": found.low, "high": found.high}
            row |= {k: v for k, v in training.scores_among(tested).items() if k != self.metric}
            for number, name in enumerate(self._class_names):
                guessed = training.predicted[tested & (training.examples.labels == number)]
                row[f"recall_{name}"] = np.mean(guessed == number) if len(guessed) else np.nan
            rows.append(row)
        return pl.DataFrame(rows).fill_nan(None)

    @cached_property
    def baselines(self) -> dict[str, Estimate]:
        """On the same codes and folds. The joint one favours rare classes as the model does."""
        design, queue = self.design, FitQueue()
        [pair] = window_pairs(design)
        with ThreadPoolExecutor(1) as pool:
            queue.run(baseline_jobs(design, pair), pool, 1)
        constant, *others = baseline_curves(design, pair, queue)
        joint = next(each for each in others if each.model == JOINT)
        known = " + ".join(["duration", *map(column_title, columns(design))])
        return {constant.model: self.estimate(constant), known: self.estimate(joint)}

    @cached_property
    def learning_curve(self) -> pl.DataFrame:
        return self.training.learning_curve()

    @cached_property
    def calibration(self) -> pl.DataFrame:
        """The labels in bins of equal size by their probability, and how many were right."""
        training = self.training
        choices = training.predicted.astype(np.int64)
        chances = training.held_out[np.arange(len(choices)), choices]
        table = pl.DataFrame({"probability": chances, "right": choices == training.examples.labels})
        ordered = table.filter(training.scored).sort("probability")
        bins = ordered.group_by((pl.row_index() * _BINS // pl.len()).alias("bin"))
        return bins.agg(pl.all().mean(), codes=pl.len()).sort("bin").drop("bin")

    @cached_property
    def doubted(self) -> pl.DataFrame:
        """Codes to hear again, the most doubted first."""
        training, labels = self.training, self.training.examples.labels
        if training.classes is None:
            errors = abs(training.predicted - labels)
            doubts = errors / (DOUBT_ERRORS * np.sqrt(np.square(errors).mean()) or 1)
            ours = pl.DataFrame({"model": training.predicted})
        else:
            odds = training.held_out / training.shares
            own = np.arange(len(labels)), labels.astype(np.int64)
            doubts = DOUBT * odds.sum(axis=1) / odds[own].clip(1e-300)
            guessed = training.classes.gather(training.predicted)
            ours = pl.DataFrame({"model": guessed, "probability": training.held_out[own].round(4)})
            doubts *= training.predicted != labels
        front = ["token", "recording", self.job.label]
        tokens = self.design.tokens
        table = pl.concat(
            [tokens.select(front), ours, tokens.drop(*front, *ours.columns, strict=False)],
            how="horizontal",
        )
        return table[np.argsort(-doubts, kind="stable")[: (doubts > 1).sum()]]

    @cached_property
    def agreement(self) -> pl.DataFrame:
        """Between each two people, on the tokens that both coded."""
        is_number, rows = self.training.classes is None, []
        dtype = pl.Float64 if is_number else pl.String
        own = self.job.codes["code"].alias(self.job.label)
        columns = [own, *(each if is_number else spelt_like(each, own) for each in self.job.others)]
        for first, second in combinations(columns, 2):
            pair = pl.DataFrame([first, second]).cast(dtype, strict=False)
            a, b = (each.to_numpy() for each in pair.drop_nulls())
            if len({*a, *b}) < 2:
                continue
            row: dict[str, object] = {"coder": first.name, "other": second.name, "codes": len(a)}
            if is_number:
                pcc = pair.select(pl.corr(pl.nth(0), pl.nth(1))).item()
                rows.append(row | {"pcc": pcc, "mse": np.square(a - b).mean()})
            else:
                rows.append(row | {"accuracy": (a == b).mean(), "kappa": cohen_kappa_score(a, b)})
        return pl.DataFrame(rows)

    @property
    def _class_names(self) -> list[str]:
        classes = self.training.classes
        return [] if classes is None else classes.cast(pl.String).to_list()

    def _groups(self) -> Iterator[tuple[str, str, Mask]]:
        """Those asked for, and those into which the corpus sorts its speakers."""
        tokens = self.design.tokens
        yield "all", "all", np.ones(tokens.height, bool)
        asked = [name for name in self.by if tokens[name].n_unique() <= _MAX_GROUPS]
        for column in dict.fromkeys([*asked, *group_columns(self.design)]):
            for value in tokens[column].drop_nulls().unique().sort():
                members = tokens[column].eq_missing(value)
                if members.filter(self.training.scored).sum() >= _MIN_IN_GROUP:
                    name = tokens[column].filter(members).cast(pl.String)[0]
                    yield column, name, members.to_numpy()
