"""All that a kernel method needs of vectors, however wide they are."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from embstore.schemas.grid import Integers

_BLOCK_BYTES = 2**26


@dataclass(frozen=True)
class Gram:
    products: NDArray[np.float64]
    """(token, token)"""
    sums: NDArray[np.float64]
    """Of each token's features."""
    features: int

    @classmethod
    def of(cls, vectors: NDArray[np.floating], device: str = "cpu") -> Self:
        """A block of columns at a time, in float64, since distances are differences of these."""
        import torch  # Planning a study needs this module, and torch takes a second to import.

        tokens, features = vectors.shape
        products = torch.zeros(tokens, tokens, dtype=torch.float64, device=device)
        sums = products.new_zeros(tokens)
        for block in torch.from_numpy(vectors).split(max(1, _BLOCK_BYTES // (8 * tokens)), dim=1):
            columns = block.to(device).double()
            products.addmm_(columns, columns.T)
            sums += columns.sum(1)
        return cls(products.cpu().numpy(), sums.cpu().numpy(), features)

    def take(self, tokens: Integers) -> Self:
        return type(self)(self.products[np.ix_(tokens, tokens)], self.sums[tokens], self.features)

    def variance(self, tokens: Integers) -> float:
        """Of all the values of these tokens together."""
        count = len(tokens) * self.features
        mean = self.sums[tokens].sum() / count
        return float(self.products.diagonal()[tokens].sum() / count - mean**2)
