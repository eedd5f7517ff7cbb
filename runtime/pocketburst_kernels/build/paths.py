"""Where the build reads and writes, in a checkout."""

from pathlib import Path

HERE = Path(__file__).resolve().parent
RUNTIME = HERE.parents[1]
ROOT = RUNTIME.parent
NATIVE = RUNTIME / "native"
SHIPPED = RUNTIME / "pocketburst" / "kernels" / "lib"
WORK = ROOT / "build" / "kernels"
INCLUDE = WORK / "include"
