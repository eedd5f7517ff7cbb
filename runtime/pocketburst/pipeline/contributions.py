"""How much each frame has added to a photo, and why some have added nothing."""

from collections.abc import Sequence

from pocketburst.burst.frame import Floats
from pocketburst.photo.rendering import Contribution
from pocketburst.pipeline.prepare import AlignedBurst

MIN_SHARE = 0.1  # Of the view. A frame of another scene matches about this much by chance.
MOSTLY_CLIPPED = 2.0  # A frame with this much more light than the reference may have clipped.


def contributions(
    names: Sequence[str], order: Sequence[int], burst: AlignedBurst, used: Floats
) -> tuple[Contribution, ...]:
    """One for each of a burst's frames.

    Args:
        order: The indices of those that were merged, the reference first.
        used: (len(order),) how much of each was merged, in any unit.
    """
    found = [Contribution(name, 0.0, "it is a copy of another frame") for name in names]
    facts = order, used / used[0], burst.weights.array, burst.light.exposures.array
    for index, share, weight, exposure in zip(*facts, strict=True):
        cause = None
        if weight == 0:
            cause = "its exposure is too far from the reference's"
        elif share < MIN_SHARE:
            clipped = "is clipped or " if exposure > MOSTLY_CLIPPED else ""
            cause = f"it {clipped}does not match the reference"
        found[index] = Contribution(names[index], float(min(share, 1)), cause)
    return tuple(found)
