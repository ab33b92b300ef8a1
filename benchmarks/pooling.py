"""An epoch of attentive pooling over time and its head, on made-up features held in memory.

It needs SpeechBrain's source, but none of its audio libraries: pip install --no-deps speechbrain
"""

import logging
import sys
from importlib.util import find_spec
from unittest.mock import MagicMock

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.harness import Measured, report, timed, timed_alone
from embstore.probes.estimators.attentive.attention import AttentiveStatistics
from embstore.probes.estimators.attentive.batch import Batch, global_context
from embstore.probes.estimators.attentive.sequences import Excerpt, Sequences
from embstore.probes.estimators.attentive.training import LearnedPooling
from embstore.probes.estimators.contract import Examples
from embstore.probes.recipes.learned_pooling import Pooling, Training

_UTTERANCES, _FEATURES = 192, 1024
_LENGTHS = {"2 to 8 s": (100, 400), "5 s each": (256, 256)}
_CHANNELS = (5, 128)
_TRAINING = Training(max_epochs=1)


def run(device: torch.device) -> None:
    if find_spec("speechbrain") is None:
        print("Attentive pooling: skipped. It needs: pip install --no-deps speechbrain")
        return
    for arguments in timed_alone(_compare, device).result:
        report(*arguments)


def speechbrain_pooling(features: int, channels: int) -> nn.Module:
    """Call this in a process of its own: the import changes torch's settings and `sys.modules`."""
    logging.disable(logging.WARNING)  # Of the audio libraries.
    for unused in ("hyperpyyaml", "torchaudio"):
        sys.modules[unused] = MagicMock(__version__="2.11.0")
    from speechbrain.lobes.models.ECAPA_TDNN import AttentiveStatisticsPooling

    return AttentiveStatisticsPooling(features, channels)


def with_weights_of(reference: nn.Module) -> AttentiveStatistics:
    first = reference.tdnn.conv.conv
    channels, features = first.out_channels, first.in_channels // 3
    pooling = AttentiveStatistics(features, channels, torch.Generator())
    local, context = first.weight[..., 0].split([features, 2 * features], dim=1)
    scores = reference.conv.conv.weight[..., 0]
    pooling.load_state_dict(
        {"local": local, "context": context, "bias": first.bias, "scores": scores}
        | reference.tdnn.norm.norm.state_dict(prefix="norm.")
    )
    return pooling


@torch.no_grad()
def largest_difference(features: int, channels: int, frames: int) -> float:
    """From SpeechBrain without padding: in training, and then with the statistics learned there."""
    torch.manual_seed(0)
    theirs = speechbrain_pooling(features, channels)
    for weight in theirs.tdnn.norm.parameters():
        weight += torch.randn_like(weight) / 2
    theirs.conv.conv.weight *= 5  # So that the attention is far from even.
    ours, gaps = with_weights_of(theirs), []
    for training in (True, False):
        values = torch.randn(8, frames, features) + torch.randn(8, 1, features)
        batch = Batch.of(list(values), torch.stack([global_context(each) for each in values]))
        expected = theirs.train(training)(values.mT)[..., 0]
        gaps.append((ours.train(training)(batch) - expected).abs().max().item())
    return max(gaps)


def _compare(device: torch.device) -> list[tuple[str, str, Measured, Measured, str]]:
    random, rows = np.random.default_rng(0), []
    labels = random.standard_normal(_UTTERANCES)
    for name, (shortest, longest) in _LENGTHS.items():
        lengths = random.integers(shortest, longest + 1, _UTTERANCES)
        sequences = Sequences(lengths, _FEATURES, device)
        for token, length in enumerate(lengths):
            sequences[token] = torch.randn(length, _FEATURES)
        batches = _padded(sequences, labels)
        for channels in _CHANNELS:
            gap = largest_difference(_FEATURES, channels, longest)
            assert gap < 1e-5, gap
            _their_epoch(batches[:1], channels), _our_epoch(sequences, labels[:32], channels)
            theirs = timed(_their_epoch, batches, channels)
            ours = timed(_our_epoch, sequences, labels, channels)
            work = f"An epoch of time:{channels} on {_UTTERANCES} utterances of {name}"
            rows.append((work, "SpeechBrain", theirs, ours, f"poolings differ by {gap:.0e}"))
    return rows


def _padded(sequences: Sequences, labels: np.ndarray) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Ready to use, so that SpeechBrain's time has no fetching or padding in it, as ours has."""
    batches = []
    for tokens in np.arange(len(labels)).reshape(-1, _TRAINING.batch_size):
        values = nn.utils.rnn.pad_sequence([sequences[k] for k in tokens], batch_first=True)
        values = values.float().mT.contiguous()
        shares, targets = sequences.lengths[tokens] / values.shape[2], labels[tokens]
        batches.append((values, torch.tensor(shares).to(values), torch.tensor(targets).to(values)))
    return batches


def _their_epoch(batches: list[tuple[Tensor, Tensor, Tensor]], channels: int) -> float:
    (hidden,) = _TRAINING.hidden
    pooling = speechbrain_pooling(_FEATURES, channels)
    head = nn.Sequential(nn.Linear(2 * _FEATURES, hidden), nn.ReLU(), nn.Linear(hidden, 1))
    network = nn.ModuleList([pooling, head]).to(batches[0][0].device)
    adam = torch.optim.Adam(network.parameters(), _TRAINING.learning_rate, fused=True)
    for values, shares, targets in batches:
        loss = nn.functional.mse_loss(head(pooling(values, shares)[..., 0])[:, 0], targets)
        adam.zero_grad()
        loss.backward()
        adam.step()
    return loss.item()


def _our_epoch(sequences: Sequences, labels: np.ndarray, channels: int) -> None:
    train, few = (Excerpt(lambda: sequences, np.arange(count)) for count in (len(labels), 1))
    examples = Examples(train, labels, train.tokens, development=(few, labels[:1]))
    LearnedPooling(Pooling("time", channels), _TRAINING).fit(examples)
