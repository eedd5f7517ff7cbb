"""`pocketburst enhance`."""

import os
import sys
from argparse import Namespace

import numpy as np

from pocketburst.burst.limits import MAX_FRAMES
from pocketburst.errors import PocketburstError
from pocketburst.files.card import Group, are_several, group_files
from pocketburst.files.find import find_frames, find_pictures
from pocketburst_cli.enhance_card import list_bursts, merge_card
from pocketburst_cli.enhance_job import Job
from pocketburst_cli.options.common import refuse

_MAX_LISTED = 20


def run(args: Namespace) -> None:
    # glibc returns freed memory to the system, to be faulted in anew for the next array, until it
    # has seen a larger block freed. It heeds blocks of up to 32 MB.
    np.empty(31 * 2**20, np.uint8)
    outputs = args.output or []
    folders = [path for path in outputs if path.endswith(("/", os.sep)) or os.path.isdir(path)]  # noqa: PTH112
    if args.list:
        list_bursts(args, folders[0] if folders else None)
    elif not outputs:
        args.usage_error("the following arguments are required: -o/--output")
    elif not folders:
        _merge_one(args, outputs)
    elif len(outputs) == 1:
        merge_card(args, folders[0])
    else:
        raise PocketburstError(
            f"{folders[0]}: a folder has to be the only output; repeat --format for more formats"
        )


def _merge_one(args: Namespace, outputs: list[str]) -> None:
    refuse(args, ("format", "recursive", "overwrite"), "is for a folder of photos: -o DIR/")
    pictures = find_pictures(args.burst)
    job = Job(args, is_raw=not pictures)
    job.check_options(outputs)
    files = pictures or find_frames(args.burst)
    job.check_outputs(outputs, files)
    if not job.method:
        _ = job.bundle  # A wrong one is refused before any frame is read.
    fits = len(files) <= MAX_FRAMES
    groups = list(group_files(files, job.is_raw, "all" if fits else "none", args.threads, True))
    if are_several(groups):
        _object(args, groups, may_merge=fits and not any(path.is_dir() for path in args.burst))
    candidates = [candidate for group in groups for candidate in group.candidates]
    note = (lambda _: None) if args.quiet else lambda text: print(text, file=sys.stderr)
    # Nothing else holds the frames, so they are freed before the encoder needs memory.
    job.save(job.merge(*job.read(candidates, note), outputs, note), outputs)


def _object(args: Namespace, groups: list[Group], may_merge: bool) -> None:
    """Refuse several bursts for one photo. Files that were named one by one get a warning."""
    lines = [f"\n  {group}" for group in groups[:_MAX_LISTED]]
    if len(groups) > _MAX_LISTED:
        lines.append(f"\n  and {len(groups) - _MAX_LISTED} more, which --list shows")
    advice = "-o DIR/ makes a photo of each"
    if not may_merge:
        place = args.burst[0] if len(args.burst) == 1 else groups[0].files[0].parent
        cause = f"holds {len(groups)} bursts; name the files of one, or {advice}"
        raise PocketburstError(f"{place}: {cause}:{''.join(lines)}")
    warning = f"merging what look like {len(groups)} bursts into one photo; {advice}"
    print(f"pocketburst: {warning}:{''.join(lines)}", file=sys.stderr)
