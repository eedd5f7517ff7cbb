"""`pocketburst`, with each network run on its first tile only. Later tiles repeat that result, so
the rest of the work, the JPEG's included, is as much as ever."""

import sys
from functools import cache

from pocketburst.graphs.bundle import StoredBundle
from pocketburst_cli.main import main

load = StoredBundle.graph


@cache
def repeating(bundle: StoredBundle, name: str):
    graph, border, kept = load(bundle, name), 2 * bundle.halo(name), {}

    def run(features, *others):
        size = features.shape[1] - border, features.shape[2] - border
        larger = next((key for key in list(kept) if key[0] >= size[0] and key[1] >= size[1]), None)
        if larger is None:
            kept[size] = graph(features, *others)
        elif size not in kept:
            kept[size] = [tensor[:, : size[0], : size[1]].copy() for tensor in kept[larger]]
        return kept[size]

    return run


StoredBundle.graph = repeating
sys.exit(main())
