"""Which files make up a burst."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pocketburst.errors import PocketburstError
from pocketburst.files.header import peek_header

AnyPath = str | os.PathLike[str]

RAW_SUFFIXES = frozenset(
    ".3fr .arq .arw .bay .cap .cr2 .cr3 .crw .cs1 .dcr .dcs .dng .drf .erf .fff .gpr .iiq .k25 "  # noqa: SIM905
    ".kc2 .kdc .mdc .mef .mos .mrw .nef .nrw .orf .ori .pef .ptx .pxn .raf .raw .rdc .rw2 .rwl "
    ".sr2 .srf .srw .sti .x3f".split()
)
_HEIF_SUFFIXES = frozenset((".heic", ".heif", ".hif"))
PICTURE_SUFFIXES = _HEIF_SUFFIXES | {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_VIDEO_SUFFIXES = frozenset(".3gp .avi .m2ts .m4v .mkv .mov .mp4 .mts .webm".split())  # noqa: SIM905
# What cameras, editors and file managers leave beside the frames.
_SIDECAR_SUFFIXES = frozenset(
    ".aae .acr .arp .bak .cos .csv .ctg .db .dop .ini .json .log .lrv .md .on1 .pdf .pp3 .srt "  # noqa: SIM905
    ".thm .txt .wav .xml .xmp .yaml .zip".split()
)


def find_frames(paths: AnyPath | Iterable[AnyPath]) -> list[Path]:
    """The RAW files among some files and folders, in name order.

    A folder gives its visible files that have a RAW suffix. Named files count whatever their
    suffix, except for the pictures, sidecars and empty folders that a wildcard brings along.
    Linear DNGs that this program wrote are left out.
    """
    given = _without_sidecars(as_paths(paths))
    shots = {shot_name(path) for path in given if has_raw_suffix(path)}
    frames: list[Path] = []
    for path in given:
        try:
            if path.is_dir():
                found = frames_in(path)
                if not found and not shots:
                    has_folders = any(child.is_dir() for child in path.iterdir())
                    hint = " itself; name a sub-folder, or merge them all with -r -o DIR/"
                    raise PocketburstError(
                        f"{path}: no RAW frames in this folder{hint * has_folders}"
                    )
                frames += found
            elif not exists(path):
                raise PocketburstError(f"{path}: no such file or folder")
            elif has_raw_suffix(path) or not (shots and _is_companion(path, shots)):
                frames.append(path)
        except OSError as error:
            raise PocketburstError(f"{path}: cannot be read: {error.strerror}") from None
    if not frames:
        raise PocketburstError("no frames were given")
    # Earlier results count only if nothing else is named.
    frames = [path for path in frames if path not in given or not _is_merged_dng(path)] or frames
    return sorted(frames, key=lambda path: (path.name, path))


def find_pictures(paths: AnyPath | Iterable[AnyPath]) -> list[Path]:
    """The frames of a plain stack, in name order; none if the paths hold RAW frames or no picture.

    A folder gives its visible files that have a picture's suffix. Pictures that this program wrote
    are left out, unless there are no others, and so is a HEIC whose JPEG twin is among them.
    Videos count only if nothing else is given; each of them is then a stack.
    """
    files: list[Path] = []
    given = _without_sidecars(as_paths(paths))
    if given and all(map(is_video, given)):
        return sorted(given, key=lambda path: (path.name, path))
    names_pictures = any(path.suffix.lower() in PICTURE_SUFFIXES for path in given)
    for path in given:
        if not os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises where this answers False.
            files.append(path)
            continue
        try:
            entries = list(path.iterdir())
            pictures = list(filter(_is_picture, entries))
            if not (pictures or names_pictures) or any(map(is_frame, entries)):
                return []
        except OSError:
            return []  # `find_frames` gives the cause.
        files += pictures
    if any(map(has_raw_suffix, files)) or not any(map(_is_picture, files)):
        return []
    headers = {path: peek_header(path) for path in files}
    if any(header.sensor is not None for header in headers.values()):
        return []
    files = [path for path in files if not headers[path].is_ours] or files
    jpegs = {path.with_suffix("") for path in files if path.suffix.lower() in (".jpg", ".jpeg")}
    files = [path for path in files if not (_is_heif(path) and path.with_suffix("") in jpegs)]
    return sorted(files, key=lambda path: (path.name, path))


def find_folders(
    paths: AnyPath | Iterable[AnyPath], recursive: bool, skip: Path | None = None
) -> Iterator[tuple[list[Path], bool]]:
    """Each folder's RAW frames and its pictures, and whether they are RAW.

    Args:
        paths: Folders, and files, which count together with the others from their folder.
        recursive: Whether to search the visible sub-folders too, without following links.
        skip: A sub-folder to leave out.
    """
    given = _without_sidecars(as_paths(paths))
    folders = [path for path in given if os.path.isdir(path)]  # noqa: PTH112
    named: dict[Path, list[Path]] = {}
    for path in given:
        if path not in folders:
            named.setdefault(path.parent, []).append(path)
    for files in named.values():
        if pictures := find_pictures(files):
            yield pictures, False
        else:
            yield from _with_other_shots(find_frames(files), files)
    for top in folders:
        for folder in _walk(top, skip) if recursive else [top]:
            if frames := frames_in(folder):
                yield from _with_other_shots(frames, folder.iterdir())
            elif pictures := [
                path for path in find_pictures(folder) if folder == top or not is_ours(path)
            ]:
                yield pictures, False


def _with_other_shots(raw: list[Path], beside: Iterable[Path]) -> Iterator[tuple[list[Path], bool]]:
    """RAW frames, and then the pictures beside them that a camera took with RAW turned off."""
    yield raw, True
    twins = set(map(shot_name, raw))
    headers = {p: peek_header(p) for p in beside if _is_picture(p) and shot_name(p) not in twins}
    shots = [
        path
        for path, header in headers.items()
        if "Make" in header.main and not header.is_ours and header.sensor is None
    ]
    if shots:
        yield find_pictures(shots), False


def _walk(top: Path, skip: Path | None) -> Iterator[Path]:
    def warn(error: OSError) -> None:
        logging.getLogger("pocketburst").warning(
            "%s: cannot be read: %s", error.filename, error.strerror
        )

    for folder, names, _ in os.walk(top, onerror=warn):
        names[:] = sorted(name for name in names if not name.startswith("."))
        if Path(folder) == top or skip is None or Path(folder).resolve() != skip.resolve():
            yield Path(folder)
        else:
            names.clear()


def is_ours(path: Path) -> bool:
    """Whether this program wrote the file."""
    return peek_header(path).is_ours


def _without_sidecars(paths: list[Path]) -> list[Path]:
    """And without videos, such as a Live Photo's, if anything else is left.

    If only sidecars are given they stay, to be refused for what they are.
    """

    def is_sidecar(path: Path) -> bool:
        is_listed = path.suffix.lower() in _SIDECAR_SUFFIXES
        return (is_listed or path.name.startswith(("._", ".DS_"))) and os.path.isfile(path)  # noqa: PTH113

    kept = [path for path in paths if not is_sidecar(path)]
    return [path for path in kept if not is_video(path)] or kept or paths


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES and not os.path.isdir(path)  # noqa: PTH112


def _is_heif(path: Path) -> bool:
    return path.suffix.lower() in _HEIF_SUFFIXES


def _is_companion(path: Path, shots: set[str]) -> bool:
    """Whether a file named among RAW files is a twin or sidecar of one, or any other picture."""
    if _is_heif(path) or shot_name(path) in shots:
        return True
    return path.suffix.lower() in PICTURE_SUFFIXES and peek_header(path).sensor is None


def _is_picture(path: Path) -> bool:
    is_visible = not path.name.startswith(".")
    return path.suffix.lower() in PICTURE_SUFFIXES and is_visible and path.is_file()


def exists(path: Path) -> bool:
    """Unlike `Path.exists`, raises if the system cannot tell, as without permission."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return False
    return True


def as_paths(paths: AnyPath | Iterable[AnyPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def has_raw_suffix(path: Path) -> bool:
    return path.suffix.lower() in RAW_SUFFIXES


def frames_in(folder: Path) -> list[Path]:
    return list(filter(is_frame, folder.iterdir()))


def is_frame(path: Path) -> bool:
    """Whether a folder's entry counts as one of its frames."""
    is_visible_raw = has_raw_suffix(path) and not path.name.startswith(".")
    return is_visible_raw and not path.is_dir() and not _is_merged_dng(path)


def shot_name(path: Path) -> str:
    """What a RAW file shares with its twin and sidecars: IMG_1.DNG, img_1.jpg, IMG_1.DNG.xmp."""
    return path.name.partition(".")[0].lower()


def _is_merged_dng(path: Path) -> bool:
    return path.suffix.lower() == ".dng" and peek_header(path).is_merged_dng
