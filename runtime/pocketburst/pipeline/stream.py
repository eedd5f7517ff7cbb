"""Frames as they arrive from a camera, as the C library takes them."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from threading import Event, Lock
from typing import Any

from pocketburst.burst.frame import Burst, Floats, Frame, check_frame_count
from pocketburst.burst.stack import Picture, Stack
from pocketburst.errors import Cancelled, PocketburstError
from pocketburst.files.photo import Photo
from pocketburst.photo.rendering import Look
from pocketburst.pipeline.develop import Finish
from pocketburst.pipeline.enhance import enhance, plan_view
from pocketburst.pipeline.preview import single_frame
from pocketburst.pipeline.reference import ranked, survey


def _gathered(frames: Sequence[Any]) -> Burst | Stack:
    if len({type(frame) for frame in frames}) > 1:
        raise PocketburstError("a stream takes either Frames or Pictures, not both")
    return Stack(frames) if isinstance(frames[0], Picture) else Burst(frames)


class Stream:
    """A ring of the latest `keep` frames, for zero shutter lag. Any thread may call it.

    A render works on the frames that the ring held when it began, so frames can go on arriving.
    """

    def __init__(self, keep: int = 8) -> None:
        if not isinstance(keep, int):
            raise PocketburstError(f"keep must be a whole number, got {keep!r}")
        check_frame_count(keep)
        self._ring: deque[tuple[Frame | Picture, Floats]] = deque(maxlen=keep)
        self._lock = Lock()
        self._cancelled = Event()

    def __len__(self) -> int:
        return len(self._ring)

    def add(self, frame: Frame | Picture) -> None:
        """Copies a frame and measures its sharpness. All must be alike in size and kind."""
        if isinstance(frame, Picture):
            frame = replace(frame, pixels=frame.pixels.copy())
            measured = survey(Stack([frame]).burst.frames[0])
        elif isinstance(frame, Frame):
            frame = replace(frame, mosaic=frame.mosaic.copy())
            measured = survey(frame)
        else:
            raise PocketburstError("a stream takes Frames or Pictures; wrap each array in one")
        with self._lock:
            _gathered([self._ring[0][0] if self._ring else frame, frame])
            self._ring.append((frame, measured))

    def _held(self) -> tuple[Burst | Stack, Sequence[Floats]]:
        with self._lock:
            held = list(self._ring)
        if not held:
            raise PocketburstError("the stream has no frames")
        frames, surveys = zip(*held, strict=True)
        return _gathered(frames), surveys

    def preview(
        self,
        *,
        crop: Sequence[int] | None = None,
        reference: int | None = None,
        look: Look = "natural",
        exposure: float = 0.0,
        upright: bool = True,
    ) -> Photo:
        """The reference alone at scale 1, without its lens warps. The arguments are `enhance`'s."""
        burst, surveys = self._held()
        reference, view = plan_view(burst, 1, crop, ranked(surveys, reference)[0], upright)
        if isinstance(burst, Stack):
            if exposure:
                raise PocketburstError("exposure applies to RAW frames only")
            picture, (x, y, width, height) = burst.frames[reference], view.region
            pixels: Any = picture.pixels[y : y + height, x : x + width].copy()
            return Photo(
                pixels, burst.color, burst.burst.frames[reference], profile=picture.profile
            )
        frame = burst.frames[reference]
        return Photo(single_frame(frame, view, Finish(("srgb",), look, exposure)), "srgb", frame)

    def render(
        self, *, progress: Callable[[int, int], object] | None = None, **options: Any
    ) -> Photo:
        """`enhance` on the ring's frames, which are numbered from the oldest.

        Raises:
            Cancelled: `cancel` was called.
        """

        def check() -> None:
            if self._cancelled.is_set():
                self._cancelled.clear()
                raise Cancelled("the render was cancelled")

        def report(done: int, total: int) -> None:
            if progress:
                progress(done, total)
            check()

        check()
        burst, surveys = self._held()
        options["in_place"] = False  # Later renders share the frames.
        return enhance(burst, surveys=surveys, progress=report, **options)

    def cancel(self) -> None:
        """Ends the render that is under way when its next tile is done, or else the next render."""
        self._cancelled.set()
