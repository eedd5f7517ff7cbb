"""Writes the kernels' C header, and the entry points that choose an instruction set."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import halide as hl

from pocketburst.kernels import layout
from pocketburst_kernels.build.objects import Object
from pocketburst_kernels.build.paths import INCLUDE

HEADER = "kernels.h"
METADATA = "const struct halide_filter_metadata_t *"
Variants = Mapping[str, Sequence[Object]]


def write_headers(kernels: Variants) -> None:
    lines = [
        "/* Written by pocketburst_kernels.build. A kernel returns 0, or sets pb_kernel_error. */",
        "#ifndef POCKETBURST_KERNELS_H",
        "#define POCKETBURST_KERNELS_H",
        '#include "HalideRuntime.h"',
        "",
        *(
            f"#define PB_{name} {_literal(value)}"
            for name, value in vars(layout).items()
            if name.isupper() and isinstance(value, int | float | tuple)
        ),
        '\n#ifdef __cplusplus\nextern "C" {\n#endif\n',
        "const char *pb_kernel_error(void);",
        "const char *pb_kernel_variant(void);",
    ]
    for name, objects in kernels.items():
        lines += [
            f"\nint pb_{name}({', '.join(_parameters(objects[0]))});",
            f"int pb_{name}_argv(void **arguments);",
            f"{METADATA}pb_{name}_metadata(void);",
        ]
    lines.append("\n#ifdef __cplusplus\n}\n#endif\n#endif")
    write_text(INCLUDE / HEADER, "\n".join(lines) + "\n")
    runtime = Path(hl.__file__).parent / "include" / "HalideRuntime.h"
    write_text(INCLUDE / runtime.name, runtime.read_text())


def entry_points(kernels: Variants) -> str:
    """C source for each `pb_NAME`, which calls the newest variant that the processor can run."""
    lines = [f'#include "{HEADER}"', '#include "support.h"']
    for name, objects in kernels.items():
        for suffix, parameters in [("", _parameters(objects[0])), ("_argv", ["void **arguments"])]:
            declared = ", ".join(parameters)
            passed = ", ".join(re.split(r"[ *]", parameter)[-1] for parameter in parameters)
            lines += [f"int {each.symbol}{suffix}({declared});" for each in objects]
            lines.append(f"EXPORT int pb_{name}{suffix}({declared}) {{")
            lines += [
                f"  if (processor_runs({each.variant.upper()}))"
                f" return {each.symbol}{suffix}({passed});"
                for each in reversed(objects)
            ]
            lines.append("  return refuse_processor();\n}")
        metadata = f"{objects[0].symbol}_metadata"
        lines.append(f"{METADATA}{metadata}(void);")
        lines.append(f"EXPORT {METADATA}pb_{name}_metadata(void) {{ return {metadata}(); }}")
    return "\n".join(lines) + "\n"


def write_text(path: Path, text: str) -> None:
    """Replaces the file in one step, since another build may be reading it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.partial")
    partial.write_text(text)
    partial.replace(path)


def _literal(value: float | tuple) -> str:
    if isinstance(value, tuple):
        return "{" + ", ".join(map(_literal, value)) + "}"
    return f"({value + 0!r})"  # The sum turns a bool into an int.


def _parameters(compiled: Object) -> list[str]:
    """The kernel's C parameters, such as `float _gain`, from the header that Halide wrote."""
    (prototype,) = re.findall(
        rf"^int {compiled.symbol}\((.*)\);", compiled.header.read_text(), re.M
    )
    return prototype.split(", ")
