"""A merge for half the work."""

import torch
from torch import Tensor

from pocketburst_train.model.blocks import extend, from_blocks
from pocketburst_train.model.filters import BLUR, SLOPE, Filters
from pocketburst_train.model.merge import PRIOR_WEIGHT, Merge, frames_used, interpolators, squared
from pocketburst_train.model.roots import Roots


class LightMerge(Merge):
    """Trusts a frame's block as far as its worst zone, so the splat is one product for each.

    Its base is the blurred reference, so one residual serves both to reject and to splat.
    """

    radius = 1

    def _add_filters(self) -> None:
        self.base = Filters((BLUR, BLUR), (SLOPE, BLUR), (BLUR, SLOPE))
        self.local = Filters((BLUR, BLUR))

    def _fuse(
        self,
        reference: Tensor,
        samples: Tensor,
        valid: Tensor,
        offsets: Tensor,
        weights: Tensor,
        roots: Roots,
    ) -> tuple[list[Tensor], Tensor, Tensor, Tensor]:
        plane = self.base(reference)
        residual = samples - interpolators(offsets) @ plane
        level, first = plane[:, :, :1], residual[:, :, :1]
        variance, relative = roots.variance(level), offsets - offsets[:, :, :1]
        logits = self.reject(residual - first, squared(first), variance, relative, weights)
        trust = self.reject.trust(logits.amin(-1, keepdim=True)) * valid.amin(-1, keepdim=True)
        trusted = weights * trust.reshape(*trust.shape[:2], 1, -1)

        mean = trusted / trusted.sum(-1, keepdim=True) @ residual
        spread, inverse, extras = self._spread(mean, first, level, variance)
        kernel = self._kernel(offsets, trusted)
        cover = kernel.sum(-1, keepdim=True)
        means = kernel / (cover + PRIOR_WEIGHT) @ (residual * inverse)

        base = from_blocks(level)
        coarse = (level - self.local(extend(base, self.local.radius))) * inverse
        features = [means, self._by_site(1.5 - 3.0 / (cover + 1.0)), coarse, *extras]
        return features, base, spread, frames_used(weights, trust) * torch.ones_like(level)
