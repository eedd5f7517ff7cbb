"""A finished picture that can be saved."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike

from pocketburst.files.write import write_frames_used, write_photo
from pocketburst.photo.rendering import Rendering


@dataclass(frozen=True, eq=False)
class Photo(Rendering):
    """The result of merging a burst. `Rendering` describes its other attributes.

    Attributes:
        also: The same merge in the other colours that were asked for.
    """

    also: Mapping[str, "Photo"] = field(default_factory=dict)

    def save(
        self, path: str | PathLike[str], quality: int = 95, threads: int | None = None
    ) -> None:
        """Write the photo, whole or not at all, in the format that the suffix names.

        JPEG holds "srgb", PNG also "srgb16", TIFF those and "linear", and DNG "scene" or "linear".
        If `also` has "hdr", a JPEG is Ultra HDR. A camera's RAW file or its JPEG twin is never
        replaced.

        Args:
            path: A .jpg, .jpeg, .png, .tif, .tiff or .dng file. Missing folders are created.
            quality: JPEG quality, 1 to 100. Above 95, chroma is kept at full resolution.
            threads: How many strips or tiles to compress at once; one per core by default.
        """
        write_photo(path, self, self.also.get("hdr"), quality, threads)

    def save_frames_used(self, path: str | PathLike[str]) -> None:
        """Write `frames_used` as a PNG that stores the counts and shows them through a palette."""
        write_frames_used(path, self)
