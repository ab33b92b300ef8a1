"""The GPU's branches on torch's meta device, which has shapes and no values."""

from collections import Counter

import numpy as np
import polars as pl
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from embstore.ingest.execute.parcels import plan_parcels
from embstore.store.format.layout import new_feature_set

META = torch.device("meta")

aten = torch.ops.aten
_COPIES = (aten._to_copy.default, aten.copy_.default)
_NO_KERNEL = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten._unsafe_view}
_UNORDERED = {aten.index_add, aten.index_add_, aten.scatter_add, aten.scatter_add_}
_TENSORS_IN_A_CAT = 64
"""CUDA joins at least this many in one launch."""


class Trace(TorchDispatchMode):
    """Fails on what a GPU would refuse or wait for, and counts what it would be asked to do.

    The meta device itself fails on any read of a value.
    """

    def __init__(self):
        super().__init__()
        self.launches, self.largest_bytes = 0, 0
        self.convolutions, self.attention = set(), Counter()
        self.unordered_sums = []
        """The sizes of the indices of sums that a GPU makes in no fixed order."""
        self._calls, self._fused, self._results = _Calls(self), False, {}

    def __enter__(self):
        self._calls.__enter__()
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self._calls.__exit__(*error)

    def __torch_dispatch__(self, operator, types, arguments=(), named=None):
        result = self._apply(operator, arguments, named or {})
        inputs, outputs = _tensors((arguments, named)), _tensors(result)
        if not any(each.is_meta for each in inputs + outputs) or self._fused:
            return result
        if any(each.is_cpu and each.ndim for each in inputs):
            assert operator in _COPIES, f"{operator} was given a tensor on the host"
            waits = not ((named or {}).get("non_blocking") or arguments[2:] == (True,))
            assert not waits, "an upload waits for the device"
        if operator.is_view or operator.overloadpacket in _NO_KERNEL:
            return result
        is_cat = operator is aten.cat.default
        self.launches += -(-len(inputs) // _TENSORS_IN_A_CAT) if is_cat else 1
        self.largest_bytes = max([self.largest_bytes, *(each.nbytes for each in outputs)])
        if operator is aten.convolution.default:
            self.convolutions.add((*(each.shape for each in inputs[:2]), inputs[0].dtype))
        if operator.overloadpacket in _UNORDERED:
            self.unordered_sums.append(inputs[1].numel())
        return result

    def _apply(self, operator, arguments, named):
        """The meta device works out shapes in Python, which is slow, so each is done once."""
        leaves = tree_leaves((arguments, named))
        tensors = _tensors(leaves)
        is_pure = not (operator.is_view or operator._schema.is_mutable or torch.is_grad_enabled())
        if not (is_pure and tensors and all(each.is_meta for each in tensors)):
            return operator(*arguments, **named)
        key = operator, *named, *map(_described, leaves)
        if key not in self._results:
            self._results[key] = operator(*arguments, **named)
        return tree_map_only(torch.Tensor, aten.alias, self._results[key])


class _Calls(TorchFunctionMode):
    """Sees what the dispatcher does not: attention as one call, and lists that become tensors."""

    def __init__(self, trace):
        super().__init__()
        self._trace = trace

    def __torch_function__(self, function, types, arguments=(), named=None):
        named, trace = named or {}, self._trace
        if function in (torch.tensor, torch.as_tensor):
            assert str(named.get("device")) != "meta", "an upload waits for the device"
        if function is torch.Tensor.__getitem__ and arguments[0].is_meta:
            index = arguments[1] if isinstance(arguments[1], tuple) else arguments[1:]
            assert not any(isinstance(each, list | np.ndarray) for each in index), "an index waits"
        if function is not torch.nn.functional.scaled_dot_product_attention:
            return function(*arguments, **named)
        assert all(each.is_meta and each.stride(-1) == 1 for each in _tensors((arguments, named)))
        trace.attention["cuDNN" if torch.backends.cuda.cudnn_sdp_enabled() else "fused"] += 1
        trace.launches += 1 if named.get("attn_mask") is None else 4  # A mask is made and aligned.
        trace._fused = True
        try:
            return function(*arguments, **named)
        finally:
            trace._fused = False


def _described(value):
    is_tensor = isinstance(value, torch.Tensor)
    return (value.shape, value.stride(), value.dtype) if is_tensor else repr(value)


def _tensors(nested):
    return [each for each in tree_leaves(nested) if isinstance(each, torch.Tensor)]


def conversational_seconds(hours):
    """Lines of a transcript: a median of 1.5 s, and one in a thousand near 30 s."""
    seconds = np.random.default_rng(0).lognormal(np.log(1.5), 0.95, int(hours * 3600))
    seconds = seconds.clip(0.1, 40)
    return seconds[seconds.cumsum() < hours * 3600]


def gpu_batches(encoder, seconds):
    """The lengths of the waves in each batch that a GPU gets of utterances this long."""
    samples = (np.asarray(seconds) * 16_000).astype(int)
    names = np.arange(len(samples)).astype(str)
    todo = pl.DataFrame({"utterance": names, "audio": names, "samples": samples}).with_columns(
        **dict.fromkeys(("speaker", "recording", "path", "stamp"), pl.lit("")),
        start=samples.cumsum() - samples,
        stop=samples.cumsum(),
        channel=None,
        first=0,
        count=encoder.grid.counts(samples),
    )
    layers = tuple(range(encoder.depth + 1))
    feature_set = new_feature_set(encoder.model, encoder.grid, layers, encoder.features)
    parcels = plan_parcels(todo, encoder, feature_set, "cuda")
    return [[piece.samples for piece in batch] for parcel in parcels for batch in parcel]


def padded_share(encoder, batches):
    """The rows of the padded batches over the real ones."""
    rows = [encoder.grid.counts(np.array([*map(encoder.cost, batch)])) for batch in batches]
    return sum(len(each) * each.max() for each in rows) / sum(each.sum() for each in rows)


def traced(runner, batches):
    with Trace() as trace:
        for batch in batches:
            assert runner.launch([np.zeros(length, np.float32) for length in batch]).is_meta
    return trace
