"""What a program in C needs beside a bundle: the header, the library, and the bundle's settings."""

import shutil
from os import PathLike
from pathlib import Path
from textwrap import fill

import numpy as np

from pocketburst.errors import PocketburstError
from pocketburst.files.output import staged_folder
from pocketburst.graphs.bundle import StoredBundle
from pocketburst.graphs.contract import GRAPHS
from pocketburst.kernels.targets import header_path, notices, target_library

_SETTINGS = """\
/* The settings of one bundle, as `pocketburst export` wrote them. Export again to change them. */
#ifndef POCKETBURST_BUNDLE_H
#define POCKETBURST_BUNDLE_H

#include <string.h>

#include "pocketburst.h"

#define POCKETBURST_BUNDLE_HAS_REFINER {has_refiner}

static const float pocketburst_bundle_rejection[] = {{
{rule}}};

/* Sets all of `network` but its callback, with the defaults of `enhance`. It gives the name of
 * the graph's file, or NULL if the bundle has no graph for this scale and count of steps. */
static inline const char *pocketburst_bundle_graph(int scale, int steps,
                                                   pocketburst_network *network) {{
  memset(network, 0, sizeof *network);
  network->version = 3;
  network->scale = scale;
  network->tile = {bundle.tile};
  network->flexible = {bundle.flexible:d};
  network->grid = {bundle.grid};
  network->coarse_blurs = {bundle.coarse_blurs};
  network->rejection = pocketburst_bundle_rejection;
  network->rejection_length = sizeof pocketburst_bundle_rejection / sizeof(float);
  network->steps = steps;
  network->strength = 1;
  network->correct = POCKETBURST_BUNDLE_HAS_REFINER;
{graphs}
  return NULL;
}}

#endif
"""


def _float(value: float) -> str:
    """The shortest literal that gives the same float32."""
    return f"{np.float32(value)!s}f"


def _graph(bundle: StoredBundle, name: str) -> str:
    (scale, is_refined), entry = GRAPHS[name], bundle.entry(name)
    lines = [f"network->halo = {entry.halo};"]
    for key, port in (entry.inputs | entry.outputs).items():
        lines.append(f"network->{key}.type = POCKETBURST_{port.dtype.upper()};")
        lines.append(f"network->{key}.scale = {_float(port.scale)};")
        lines.append(f"network->{key}.zero_point = {port.zero_point};")
    body = "".join(f"    {line}\n" for line in (*lines, f'return "{entry.file}";'))
    return f"  if (scale == {scale} && {'' if is_refined else '!'}steps) {{\n{body}  }}"


def add_library(folder: str | PathLike[str], target: str) -> None:
    """Writes pocketburst.h, bundle.h and a target's library into a bundle's folder `library`.

    Raises:
        PocketburstError: The target's library has not been built, or the bundle is an older one.
    """
    library, bundle = target_library(target), StoredBundle(folder)
    if bundle.in_blocks:
        raise PocketburstError(f"{folder}: is a bundle of an older version; export it again")
    rule = ", ".join(map(_float, bundle.rejection))
    settings = _SETTINGS.format(
        bundle=bundle,
        has_refiner=int(bundle.has_refiner),
        rule=fill(rule, 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False),
        graphs="\n".join(_graph(bundle, name) for name in bundle.names),
    )
    with staged_folder(Path(folder, "library")) as staging:
        (staging / "bundle.h").write_text(settings)
        for path in header_path(), *notices():
            shutil.copy(path, staging)
        (staging / target).mkdir()
        shutil.copy(library, staging / target)
