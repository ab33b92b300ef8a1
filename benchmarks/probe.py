"""A new window on real speech: `embstore probe` from start to figure, against encoding again.

The baseline takes minutes. It is handed the tokens and the folds, and its imports are not timed,
while embstore's time is that of the whole command.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import polars as pl
import soundfile
import torch
from joblib.externals.loky import get_reusable_executor
from matplotlib.figure import Figure
from sklearn.neural_network import MLPClassifier
from transformers import AutoFeatureExtractor, AutoModel
from transformers.utils import logging

from benchmarks._speech import MODEL, lacks_speech, speech, store_of
from benchmarks.harness import command, report, timed, timed_alone

FIRST_FRAME_SECONDS = 0.0125


def run(device: torch.device) -> None:
    if lacks_speech("A new window"):
        return
    corpus, store = speech("librispeech"), store_of("librispeech")
    with tempfile.TemporaryDirectory() as temporary:
        out = Path(temporary, "results")
        options = [f"--store={store}", f"--device={device}", f"--out={out}"]
        ours = timed(command, "probe", "--window=C1:50%", *options)
        folds = pl.read_parquet(out / "predictions.parquet").select("token", "fold").unique()
        tokens = pl.read_parquet(out / "tokens.parquet").join(folds, "token").sort("token")
        encoded = timed_alone(_vectors, corpus, tokens, device)
        fitted = timed_alone(_fit, encoded.result, tokens, out / "plain.png")
        scores = pl.read_csv(out / "scores.csv").drop_nulls("layer")
    accuracy = scores["accuracy"].mean()
    assert abs(accuracy - fitted.result) < 0.01, (accuracy, fitted.result)
    work = f"A new window, {scores.height} MLP fits on {tokens.height} tokens"
    remark = f"accuracy {fitted.result:.1%} and {accuracy:.1%}"
    again = f"encoding {tokens['utterance'].n_unique()} utterances again, then scikit-learn"
    report(work, again, replace(fitted, seconds=encoded.seconds + fitted.seconds), ours, remark)
    report(work, "scikit-learn's fits alone, on vectors in memory", fitted, ours, remark)


def _fit(layers: np.ndarray, tokens: pl.DataFrame, png: Path) -> float:
    labels, folds = tokens["reduced"].to_numpy(), tokens["fold"].to_numpy()

    def accuracy(vectors: np.ndarray, test: np.ndarray) -> float:
        model = MLPClassifier((200,), max_iter=1000, random_state=42)
        return model.fit(vectors[~test], labels[~test]).score(vectors[test], labels[test])

    scores = joblib.Parallel(n_jobs=-1)(
        joblib.delayed(accuracy)(layer, folds == fold)
        for layer in layers
        for fold in np.unique(folds)
    )
    # Or this process would wait five minutes for its workers.
    get_reusable_executor(reuse=True).shutdown()
    figure = Figure()
    figure.subplots().plot(np.reshape(scores, (len(layers), -1)).mean(axis=1))
    figure.savefig(png)
    return float(np.mean(scores))


@torch.inference_mode()
def _vectors(corpus: Path, tokens: pl.DataFrame, device: torch.device) -> np.ndarray:
    """(layer, token, feature), over the first half of C1."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    extract = AutoFeatureExtractor.from_pretrained(MODEL)
    model = AutoModel.from_pretrained(MODEL, dtype=torch.float32).to(device)
    paths, vectors = {path.stem: path for path in corpus.rglob("*.opus")}, {}
    for (utterance,), rows in tokens.group_by("utterance"):
        wave, rate = soundfile.read(paths[utterance], dtype="float32")
        inputs = extract(wave, sampling_rate=rate, return_tensors="pt").to(device)
        states = torch.cat(model(**inputs, output_hidden_states=True).hidden_states[1:]).cpu()
        times = (FIRST_FRAME_SECONDS + 0.02 * np.arange(states.shape[1])).round(6)
        for token, start, end in rows.select("token", "C1_start", "C1_end").rows():
            frames = np.flatnonzero((start <= times) & (times < round((start + end) / 2, 6)))
            # Without a frame in the first half, the nearest of the part is its first.
            frames = frames if len(frames) else [np.searchsorted(times, start)]
            vectors[token] = states[:, frames].mean(dim=1).numpy()
    return np.stack([vectors[token] for token in tokens["token"]], axis=1)
