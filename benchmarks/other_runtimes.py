"""Checks that bundles score the same where this process cannot run them.

`cortex-a53` is ONNX Runtime and LiteRT for Arm under qemu, without dot-product or fp16
instructions, as in a Galaxy S8. It needs Debian's apt, but not root. `tflite-2.14` is the old
tflite-runtime, and needs `python3.11`. Each is installed into a folder of its own; only the graphs
run there.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from threading import Lock

import numpy as np

from pocketburst import load_bundle
from pocketburst.evaluate.entrants import bundle_entrant
from pocketburst.evaluate.run import evaluate
from pocketburst.evaluate.sets.dataset import open_dataset
from pocketburst.graphs.backend import Array, Graph
from pocketburst.graphs.bundle import StoredBundle, Wrapped

TOLERANCE_DB = 0.05
SERVER = Path(__file__).with_name("graph_server.py")
# qemu 7 shows a program the host's processor file, which the runtimes cannot parse.
CPUINFO = """processor\t: 0
Features\t: fp asimd evtstrm aes pmull sha1 sha2 crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd03
CPU revision\t: 4
"""


def call(*command: object, **environment: str) -> None:
    subprocess.run(
        list(map(str, command)), env=os.environ | environment, check=True, stdout=sys.stderr
    )


def unpack_debs(root: Path, architecture: str, *packages: str) -> None:
    """Packages and what they depend on, through an apt state of our own."""
    state = root / "apt"
    for folder in ("lists/partial", "archives/partial"):
        (state / folder).mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    settings = {"Dir::State": state, "Dir::State::status": state / "status", "Dir::Cache": state}
    settings |= dict.fromkeys(("APT::Architecture", "APT::Architectures"), architecture)
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    call(*apt, "update")
    call(*apt, "install", "-y", "--download-only", "--no-install-recommends", *packages)
    for package in (state / "archives").glob("*.deb"):
        call("dpkg-deb", "-x", package, root)


def cortex_a53(home: Path) -> tuple[list[object], dict[str, str]]:
    """The command for a Python, and its module for each format."""
    root, host, site = home / "arm64", home / "host", home / "site"
    if not (home / "ready").exists():
        native = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
        unpack_debs(host, native, "qemu-user-static")
        unpack_debs(root, "arm64", "python3", "libstdc++6")
        (root / "proc").mkdir(exist_ok=True)
        (root / "proc/cpuinfo").write_text(CPUINFO)
        python = (root / "usr/bin/python3").resolve().name.removeprefix("python")
        platforms = [f"--platform=manylinux_2_{glibc}_aarch64" for glibc in (17, 26, 27, 28)]
        wheels = [f"{name}=={version(name)}" for name in ("onnxruntime", "ai-edge-litert")]
        pip = [sys.executable, "-m", "pip", "install", "-qU", "--no-deps", "--only-binary=:all:"]
        call(*pip, f"--target={site}", f"--python-version={python}", *platforms, "numpy", *wheels)
        (home / "ready").touch()
    qemu = [host / "usr/bin/qemu-aarch64-static", "-cpu", "cortex-a53", "-L", root]
    command = [*qemu, "-E", f"PYTHONPATH={site}", root / "usr/bin/python3"]
    return command, {"onnx": "onnxruntime", "tflite": "ai_edge_litert.interpreter"}


def old_tflite(home: Path) -> tuple[list[object], dict[str, str]]:
    if not (home / "ready").exists():  # It has wheels up to Python 3.11.
        call("python3.11", "-m", "venv", home, PYENV_VERSION="3.11")
        call(home / "bin/pip", "install", "-q", "tflite-runtime==2.14.0", "numpy<2")
        (home / "ready").touch()
    return [home / "bin/python"], {"tflite": "tflite_runtime.interpreter"}


TARGETS = {"cortex-a53": cortex_a53, "tflite-2.14": old_tflite}


class Remote(Wrapped):
    """A stored bundle whose graphs a graph_server.py runs."""

    def __init__(self, stored: StoredBundle, server: subprocess.Popen) -> None:
        super().__init__(stored)
        self.flexible, self.server, self.lock = False, server, Lock()

    def graph(self, name: str) -> Graph:
        def run(*inputs: Array) -> Sequence[Array]:
            outputs = [np.empty(port.shape, port.dtype) for port in self.ports(name)[1].values()]
            with self.lock:
                self.server.stdin.writelines([f"{name}\n".encode(), *(x.tobytes() for x in inputs)])
                self.server.stdin.flush()
                if any(self.server.stdout.readinto(array) != array.nbytes for array in outputs):
                    raise SystemExit(f"{name} did not run")
            return outputs

        return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("dataset", type=Path, metavar="DATASET")
    parser.add_argument("bundles", type=Path, nargs="+", metavar="BUNDLE")
    parser.add_argument("--limit", type=int, metavar="N", help="bursts (default: all)")
    parser.add_argument("--home", type=Path, help="where to install (default: .venv-TARGET)")
    args = parser.parse_args()
    dataset = open_dataset(args.dataset, limit=args.limit)
    python, modules = TARGETS[args.target]((args.home or Path(f".venv-{args.target}")).absolute())
    worst = 0.0
    for stored in map(load_bundle, args.bundles):
        if stored.manifest.format not in modules:
            parser.error(f"{args.target} runs {' and '.join(modules)}, not {stored.folder}")
        if stored.in_blocks:
            parser.error(f"{stored.folder} is of an older version; export it again")
        command = [*python, SERVER, modules[stored.manifest.format], stored.folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(list(map(str, command)), **pipes) as server:
            if not (where := server.stdout.readline().decode().strip()):
                raise SystemExit(f"{args.target} did not start")
            pair = [bundle_entrant(stored, "here"), bundle_entrant(Remote(stored, server), "there")]
            here, there = evaluate(dataset, pair, threads=1)
        bursts = zip(here["bursts"], there["bursts"], strict=True)
        gap = max(abs(a["psnr"] - b["psnr"]) for a, b in bursts)
        worst = max(worst, gap)
        print(
            f"{stored.folder.name}: {there['psnr']:.3f} dB with {where}, {here['psnr']:.3f} here; "
            f"at most {gap:.3f} apart in {len(dataset.names)} bursts"
        )
    if worst > TOLERANCE_DB:
        raise SystemExit(f"a burst differs by more than {TOLERANCE_DB} dB")


if __name__ == "__main__":
    main()
