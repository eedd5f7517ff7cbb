"""One burst to its photos, by the options of `pocketburst enhance`."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pocketburst.burst.frame import Burst
from pocketburst.classical.methods import DEFAULT_METHOD, SPARSE_METHODS
from pocketburst.errors import PocketburstError
from pocketburst.files.card import Candidate, best_candidates
from pocketburst.files.output import check_output
from pocketburst.files.photo import Photo
from pocketburst.files.read import as_burst, read_frame
from pocketburst.files.threads import map_in_order
from pocketburst.files.write import (
    check_map_name,
    check_plain,
    check_size,
    check_ultra_hdr,
    color_for,
    is_jpeg,
)
from pocketburst.graphs.bundle import Bundle, StoredBundle, load_bundle
from pocketburst.graphs.contract import SCALES
from pocketburst.photo.rendering import Color, Contribution
from pocketburst.photo.view import View
from pocketburst.pipeline.develop import CAMERA_COLORS, MAX_STOPS
from pocketburst.pipeline.enhance import enhance, plan_view
from pocketburst.pipeline.reference import sharpness
from pocketburst_cli.options.common import is_checkpoint, refuse, sampling
from pocketburst_cli.progress import Progress

if TYPE_CHECKING:
    from pocketburst.burst.stack import Stack

SLOW_PIXELS = 2_000_000
_NETWORK_OPTIONS = "model", "accelerator", "steps", "seed", "strength", "correct", "frames_used"
_CLASSICAL_OPTIONS = "blur", "noise", "dictionary"

Report = Callable[[int, int], object]


class Job:
    """The steps for a burst of RAW frames, or else for a stack of pictures."""

    def __init__(self, args: Namespace, is_raw: bool) -> None:
        self.args, self.is_raw = args, is_raw
        # For pictures, what only the classical methods take chooses the best of those.
        asks_for_one = args.scale not in SCALES or any(
            getattr(args, option) is not None for option in _CLASSICAL_OPTIONS
        )
        self.method = args.method or (DEFAULT_METHOD if asks_for_one and not is_raw else None)

    @cached_property
    def bundle(self) -> Bundle:
        args = self.args
        if not is_checkpoint(args.model):
            return load_bundle(args.model, args.accelerator)
        refuse(args, ("accelerator",), "is for a bundle; `pocketburst export` makes one")
        from pocketburst_cli.checkpoint_entrants import eager_bundle  # It needs PyTorch.

        bundle = eager_bundle(args.model)
        if not args.quiet:
            print(f"{args.model} runs in float32 on {bundle.runtime}", file=sys.stderr)
        return bundle

    def check_options(self, outputs: Sequence[str]) -> None:
        """Refuse what is wrong whatever the frames. Only the outputs' suffixes count."""
        args = self.args
        if self.is_raw:
            refuse(args, ("at", "frames"), "is for a video")
        if self.method:
            refuse(args, _NETWORK_OPTIONS, f"is for the network, not for {self.method}")
        else:
            cause = "is for the classical methods; add --method"
            refuse(args, _CLASSICAL_OPTIONS, cause)
            if args.scale not in SCALES:
                raise PocketburstError(f"--scale {args.scale} {cause}")
        if not self.is_raw:
            refuse(
                args,
                ("linear", "look", "exposure", "ultra_hdr"),
                "is for RAW frames; pictures keep their own tones",
            )
            for path in outputs:
                check_plain(path, "plain")
        elif args.ultra_hdr and not any(map(is_jpeg, outputs)):
            raise PocketburstError("--ultra-hdr is for a JPEG, and no output is one")
        elif args.ultra_hdr and args.look == "neutral":
            raise PocketburstError("--ultra-hdr needs the natural look")
        elif set(self._colors(outputs)) <= CAMERA_COLORS.keys() and (args.exposure or args.look):
            option = "--exposure" if args.exposure else "--look"
            raise PocketburstError(f"{option} applies to sRGB output, not to linear output")
        elif not abs(args.exposure or 0) <= MAX_STOPS:
            raise PocketburstError(f"--exposure must be within {MAX_STOPS} stops")

    def check_outputs(self, outputs: Sequence[str], files: Sequence[Path]) -> None:
        """Refuse places that cannot be written, that hold an original, or that are named twice."""
        taken = set()
        if counts := self.args.frames_used:
            check_map_name(counts)
        for path in [*outputs, counts] if counts else outputs:
            if (target := os.path.realpath(path)) in taken:
                raise PocketburstError(f"{path}: is also the photo; give it a name of its own")
            taken.add(target)
            check_output(path, files)

    def read(
        self, candidates: Sequence[Candidate], note: Callable[[str], object]
    ) -> tuple[Burst | Stack, int | None]:
        """The frames to merge, in name order, and which of them `--reference` names."""
        everyone = sorted(
            candidates, key=lambda candidate: (candidate.shot.path.name, candidate.shot.path)
        )
        if error := next((candidate.error for candidate in everyone if candidate.error), None):
            raise error
        index = self.args.reference
        wanted = everyone[index] if index in range(len(everyone)) else None
        best = best_candidates(everyone, self._sharpness, wanted)
        if len(best) < len(everyone):
            if index is not None and wanted is None:
                raise PocketburstError(f"--reference must be from 0 to {len(everyone) - 1}")
            index = best.index(wanted) if wanted else None
            note(f"{candidates[0].shot.path}: using the best {len(best)} of {len(everyone)} frames")
        held = [(candidate.frame, candidate.shot.path) for candidate in best]
        for candidate in everyone:
            candidate.frame = None  # So that the frames go when the burst does.
        if not self.is_raw:
            # A video's frame at the given moment comes first.
            index = 0 if index is None and self.args.at is not None else index
            return _read_stack([path for _, path in held], self.args), index
        frames = map_in_order(lambda one: one[0] or read_frame(one[1]), held, self.args.threads)
        return as_burst(list(frames)), index

    def _sharpness(self, candidate: Candidate) -> float:
        if self.is_raw:
            return sharpness(candidate.frame or read_frame(candidate.shot.path))
        return sharpness(_read_stack([candidate.shot.path], self.args).burst.frames[0])

    def merge(
        self,
        frames: Burst | Stack,
        reference: int | None,
        outputs: Sequence[str],
        note: Callable[[str], object],
        progress: Report | None = None,
    ) -> Photo:
        """The first output's photo, with any other colours that `save` needs in `also`.

        Without `progress`, says what is being merged and shows progress of its own, unless quiet.
        """
        args, finish = self.args, {}
        if isinstance(frames, Burst):
            color, *also = self._colors(outputs)
            finish = {"color": color, "also": also, "look": args.look or "natural"}
        else:
            for path in outputs:
                check_plain(path, frames.color)
        method = self._method_for(frames)
        plan, merge = self._engine(method)
        reference, view = plan(frames, args.scale, args.crop, reference, not args.linear)
        for path in outputs:
            check_size(path, *view.size)
            if args.ultra_hdr and is_jpeg(path):
                check_ultra_hdr(path, *view.size)
        is_brief = progress is not None
        if progress is None and not args.quiet:
            self._announce([frame.name for frame in frames.frames], reference, view, method)
            progress = Progress("merging")
        photo = merge(
            frames,
            scale=args.scale,
            crop=args.crop,
            reference=reference,
            exposure=args.exposure or 0.0,
            upright=not args.linear,
            threads=args.threads,
            progress=progress,
            **finish,
        )
        for line in _account(photo.contributions, is_brief):
            note(line)
        return photo

    def _method_for(self, frames: Burst | Stack) -> str | None:
        """16-bit grey pictures are an instrument's counts, which a classical method suits."""
        if self.method or isinstance(frames, Burst):
            return self.method
        is_counts = frames.color == "plain16" and frames.frames[0].pixels.ndim == 2
        wants_network = any(getattr(self.args, name) is not None for name in _NETWORK_OPTIONS)
        return DEFAULT_METHOD if is_counts and not wants_network else None

    def _engine(
        self, method: str | None
    ) -> tuple[Callable[..., tuple[int, View]], Callable[..., Photo]]:
        """The functions that plan and that merge, with the options that only they take."""
        args = self.args
        if not method:
            own: dict[str, Any] = {"frames_used": bool(args.frames_used), **sampling(args)}
            return plan_view, partial(enhance, in_place=True, model=self.bundle, **own)
        from pocketburst.classical.enhance import plan_classical, super_resolve

        own = {name: getattr(args, name) for name in _CLASSICAL_OPTIONS}
        return plan_classical, partial(super_resolve, method=method, **own)

    def _announce(self, names: list[str], reference: int, view: View, method: str | None) -> None:
        count = f"{len(names)} frames" if len(names) > 1 else "1 frame"
        size = "x".join(map(str, view.size))
        print(f"{count} to {size}; the reference is {Path(names[reference]).name}", file=sys.stderr)
        if method in SPARSE_METHODS and view.region.width * view.region.height > SLOW_PIXELS:
            print("this takes minutes; --crop or --method btv is quicker", file=sys.stderr)
        if not self.method and isinstance(bundle := self.bundle, StoredBundle):
            is_elsewhere = self.args.accelerator or bundle.manifest.delegate
            if is_elsewhere and bundle.runtime.emulated:
                print(f"on {bundle.runtime}, which is slow", file=sys.stderr)

    def save(self, photo: Photo, outputs: Sequence[str]) -> None:
        args = self.args
        for path in outputs:
            shown = photo.also.get(color_for(path, args.linear), photo) if self.is_raw else photo
            shown.save(path, args.quality, args.threads)
        if args.frames_used:
            photo.save_frames_used(args.frames_used)

    def _colors(self, outputs: Sequence[str]) -> list[Color]:
        colors = list(dict.fromkeys(color_for(path, self.args.linear) for path in outputs))
        return [*colors, "hdr"] if self.args.ultra_hdr and any(map(is_jpeg, outputs)) else colors


def _account(frames: Sequence[Contribution], is_brief: bool) -> Iterator[str]:
    """Which frames were left out and why, then, unless brief, how many contributed."""
    left_out = [frame for frame in frames if frame.left_out]
    for frame in left_out:
        yield f"{Path(frame.name).name} was left out: {frame.left_out}"
    if len(frames) > 1 and not is_brief:
        worth = sum(frame.share for frame in frames)
        count = f"{len(frames) - len(left_out)} of {len(frames)}"
        yield f"{count} frames contributed, {worth:.1f} at the average pixel"


def _read_stack(files: list[Path], args: Namespace) -> Stack:
    from pocketburst.files.stack import read_stack  # It imports Pillow and OpenCV.

    return read_stack(files, args.threads, at=args.at, frames=args.frames)
