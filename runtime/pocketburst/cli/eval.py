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
    folders = args.model or [None]
    bundles = [load_bundle(folder) for folder in folders]
    if args.save and len(bundles) > 1:
        raise PocketburstError("--save takes one model, since each would write the same names")
    if args.json:
        check_output(args.json)
    results = []
    for folder, bundle in zip(folders, bundles, strict=True):
        label = str(folder or "shipped")
        progress, rows = Progress(f"scoring {label}"), list[dict[str, Any]]()
        scores = score_bursts(args.dataset, names, bundle, args.frames, args.save, args.threads)
        for name, row in zip(names, scores, strict=True):
            rows.append({"burst": name, **row})
            progress(len(rows), len(names))
        results.append(
            {
                "model": label,
                "psnr": fmean(row["psnr"] for row in rows),
                "ssim": fmean(row["ssim"] for row in rows),
                "lpips": None,
                "format": bundle.manifest.format,
                "precision": bundle.manifest.precision,
                "protocol": "SyntheticBurst",
                "frames": max(row["frames"] for row in rows),
                "steps": args.steps,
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
