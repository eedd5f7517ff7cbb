import cv2
import numpy as np
import pytest
import torch

from pocketburst_train.model.blocks import from_blocks
from pocketburst_train.model.filters import Filters, chained


def spaced(taps):
    return np.kron(taps, [1, 0])[:-1]


@pytest.mark.parametrize("seed", range(4))
def test_filters_are_those_of_each_colour_site_alone(seed):
    rng = np.random.default_rng(seed)
    pairs = [[rng.normal(size=2 * rng.integers(4) + 1).tolist() for _ in "xy"] for _ in range(3)]
    filters = Filters(*pairs, ([0, 1.0, 0], [1.0]))
    edge = 2 * filters.radius
    mosaic = rng.normal(size=(16 * (seed + 1) + 2 * edge,) * 2).astype(np.float32)
    planes = from_blocks(filters(torch.tensor(mosaic)[None, None]))[0]
    for plane, (across, down) in zip(planes, pairs, strict=False):
        wanted = cv2.sepFilter2D(mosaic, -1, spaced(across), spaced(down))
        np.testing.assert_allclose(plane, wanted[edge:-edge, edge:-edge], atol=1e-4)


def test_chained_filters_multiply_as_polynomials():
    assert chained([1, 2, 3], [0, 1, 4], [2]) == [0, 2, 12, 22, 24]
