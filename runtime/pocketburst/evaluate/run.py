"""Scores a bundle or a classical method on a data set."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pocketburst.classical.enhance import super_resolve
from pocketburst.evaluate.metrics import score, to_codes
from pocketburst.evaluate.synthetic import read_sample, write_codes
from pocketburst.files.threads import map_in_order
from pocketburst.graphs.bundle import Bundle
from pocketburst.merge.enhance import enhance
from pocketburst.simulate.camera import OVERSAMPLING, REFERENCE_SHIFT


def score_bursts(
    root: Path,
    names: list[str],
    entrant: Bundle | str,
    frames: int | None = None,
    save: Path | None = None,
    threads: int | None = None,
) -> Iterator[dict[str, float]]:
    """Each burst's scores by the official protocol. Motion and noise are estimated."""
    merge = (
        partial(super_resolve, method=entrant)
        if isinstance(entrant, str)
        else partial(enhance, model=entrant)
    )

    def run(name: str) -> dict[str, float]:
        burst, truth = read_sample(root, name, frames)
        photo = merge(
            burst,
            scale=OVERSAMPLING,
            reference=0,
            color="linear",
            shift=REFERENCE_SHIFT / OVERSAMPLING,
            threads=1,
        )
        prediction = to_codes(photo.pixels)
        if save:
            write_codes(save / f"{name}.png", prediction)
        return score(prediction, truth) | {"frames": 1 if entrant == "sf-sc" else len(burst.frames)}

    return map_in_order(run, names, threads)
