"""`pocketburst eval`."""

import json
import sys
from argparse import Namespace
from statistics import fmean
from typing import Any

from pocketburst.cli.progress import Progress
from pocketburst.errors import PocketburstError
from pocketburst.evaluate.run import score_bursts
from pocketburst.evaluate.synthetic import find_bursts
from pocketburst.files.output import atomic_path, check_output
from pocketburst.graphs.bundle import load_bundle


def run(args: Namespace) -> None:
    names = find_bursts(args.dataset)
    asked = args.entrants or [None]  # A method is a name, and a bundle a path.
    entrants = [item if isinstance(item, str) else load_bundle(item) for item in asked]
    if all(isinstance(item, str) for item in asked) and (args.steps, args.seed) != (None, None):
        raise PocketburstError("--steps and --seed are for the network, not for a method")
    if args.save and len(entrants) > 1:
        raise PocketburstError("--save takes one model, since each would write the same names")
    if args.json:
        check_output(args.json)
    results = []
    for item, entrant in zip(asked, entrants, strict=True):
        label = str(item or "shipped")
        manifest = None if isinstance(entrant, str) else entrant.manifest
        progress, rows = Progress(f"scoring {label}"), list[dict[str, Any]]()
        scores = score_bursts(args.dataset, names, entrant, args.frames, args.save, args.threads)
        for name, row in zip(names, scores, strict=True):
            rows.append({"burst": name, **row})
            progress(len(rows), len(names))
        results.append(
            {
                "model": label,
                "psnr": fmean(row["psnr"] for row in rows),
                "ssim": fmean(row["ssim"] for row in rows),
                "lpips": None,
                "format": manifest.format if manifest else "classical",
                "precision": manifest.precision if manifest else "float",
                "protocol": "SyntheticBurst",
                "frames": max(row["frames"] for row in rows),
                "steps": args.steps or 0,
                "bursts": rows,
            }
        )
    print("LPIPS is not scored: this release has no backbone for it", file=sys.stderr)
    width = max(len(result["model"]) for result in results)
    print(f"{'model':<{width}}  precision  frames  PSNR (dB)    SSIM")
    for result in results:
        line = "{model:<{width}}  {precision:<9}  {frames:>6}  {psnr:>9.2f}  {ssim:.4f}"
        print(line.format(**result, width=width))
    if args.json:
        with atomic_path(args.json) as temporary:
            temporary.write_text(json.dumps({"results": results}, indent=1) + "\n")
