"""`probe --time --generalise` on one layer, against MNE with scikit-learn's LDA."""

import torch

from benchmarks._phones import against_mne


def run(device: torch.device) -> None:
    against_mne(device, generalise=True)
