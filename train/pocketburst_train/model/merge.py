"""Aligned samples of any number of frames -> a fixed set of features for the network."""

from torch import Tensor, nn

from pocketburst_train.model.differentiable import Merged, merge
from pocketburst_train.model.network import NetworkConfig
from pocketburst_train.model.reject import Reject


class Merge(nn.Module):
    """Holds the rejection rule, and runs the merge's kernels on batches."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config, self.reject = config, Reject()

    def forward(self, *inputs: Tensor, differentiable: bool = False) -> Merged:
        return merge(*inputs, self.reject, self.config)
