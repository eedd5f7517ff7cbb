"""Training that is killed, or runs out of disk, and files that claim more than they hold."""

import json
import multiprocessing
import os
import resource
import signal
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from pocketburst import PocketburstError
from pocketburst_cli.main import main
from pocketburst_train.burstormer.model import Burstormer
from pocketburst_train.diffusion.teacher import Teacher
from pocketburst_train.fit.base import BaseStage
from pocketburst_train.fit.optimizer import Optimizer
from pocketburst_train.fit.run_state import Run
from pocketburst_train.model.checkpoint import read_checkpoint
from pocketburst_train.model.model import Model, load_checkpoint

FROZEN = Path(__file__).parent / "frozen"
SMALL = ["width=4", "blocks=1", "crop=8", "batch=2", "bf16=false", "steps=5"]
FILES = ["base.safetensors", "state.pt"]

# Each run is a process of its own, and all share one import of torch.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["pytest", "torch._dynamo", "pocketburst_train.fit.loop"])


def _child(arguments, log, stop, file_size):
    from pocketburst_train.fit import loop

    def stopping(function, call, number):
        calls = []

        def wrapper(*arguments):
            result = function(*arguments)
            calls.append(None)
            if len(calls) == call:
                signal.raise_signal(number)
            return result

        return wrapper

    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    torch.set_num_threads(1)
    BaseStage.validate = lambda *_: [("noise", torch.rand(3, 400, 400))]
    if stop:
        place, call, number = stop
        owner = {"write_bytes": Path, "loss": BaseStage, "step": Optimizer}[place]
        setattr(owner, place, stopping(getattr(owner, place), call, number))
        loop.SAVE_SECONDS = 30 if place == "loss" else 0
    if file_size is not None:
        sys.dont_write_bytecode = True  # Python would keep a cut-off file.
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))
    sys.exit(main(arguments))


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    """Runs `train base`, perhaps with a signal after some call of a function, or a small disk."""
    photos = tmp_path_factory.mktemp("photos")
    for i in range(2):
        Image.effect_mandelbrot((400, 400), (-2, -1.5, 1, 1.5), 50 + i).save(photos / f"{i}.png")

    def run(folder, *options, stop=None, file_size=None):
        arguments = ["train", "base", str(photos), "-o", str(folder), "--device=cpu"]
        arguments += [*(f"--set={setting}" for setting in SMALL), *options]
        log = photos / ".log"
        process = PROCESSES.Process(target=_child, args=(arguments, log, stop, file_size))
        process.start()
        process.join()
        assert "Traceback" not in log.read_text()
        return process.exitcode, log.read_text()

    return run


def weights(folder):
    return torch.cat([p.flatten() for p in load_checkpoint(folder / FILES[0]).parameters()])


def files(folder):
    return sorted(path.name for path in folder.iterdir() if "tfevents" not in path.name)


@pytest.fixture(scope="module")
def unbroken(train, tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("unbroken"))
    return weights(folder)


@pytest.mark.parametrize(
    ("stop", "step"),
    [
        (("write_bytes", 1, signal.SIGKILL), 0),  # A save writes the state, then the checkpoint.
        (("write_bytes", 2, signal.SIGKILL), 1),
        (("write_bytes", 5, signal.SIGKILL), 2),
        (("write_bytes", 5, signal.SIGTERM), 3),
        (("loss", 4, signal.SIGTERM), 3),
        (("step", 3, signal.SIGTERM), 2),  # Half a step must not be saved.
    ],
)
def test_a_killed_run_resumes_to_the_same_weights(train, unbroken, tmp_path, stop, step):
    assert train(tmp_path, stop=stop)[0] == (130 if stop[2] == signal.SIGTERM else -9)
    status, log = train(tmp_path)
    assert (status, f"from step {step}:" in log, files(tmp_path)) == (0, True, FILES)
    assert torch.equal(weights(tmp_path), unbroken)


def test_a_full_disk_keeps_the_last_save(train, unbroken, tmp_path):
    train(tmp_path, "--pause-after=0")
    before = (tmp_path / "state.pt").read_bytes()
    status, log = train(tmp_path, file_size=20_000)
    assert (status, "state.pt: cannot be written: File too large" in log) == (1, True)
    assert (files(tmp_path), (tmp_path / "state.pt").read_bytes()) == (FILES, before)
    status, log = train(tmp_path, file_size=200_000)  # The state fits, and the log does not.
    assert (status, f"{tmp_path}: cannot be written: File too large" in log) == (1, True)
    assert torch.equal(weights(tmp_path), unbroken)


def test_a_folder_that_cannot_be_made_is_found_before_training(train, tmp_path):
    (tmp_path / "file").touch()
    status, log = train(tmp_path / "file/run")
    assert (status, "file is not a folder" in log, "training on" in log) == (1, True, False)


@pytest.mark.parametrize("damage", ["cut", "flipped", "inflating"])
def test_a_damaged_state_is_named(tmp_path, damage):
    data = bytearray((FROZEN / "state-2.pt").read_bytes())
    bias = load_checkpoint(FROZEN / "checkpoint-2.safetensors").network.neck.bias
    data[data.index(bias.detach().numpy().tobytes())] ^= damage == "flipped"
    (tmp_path / "state.pt").write_bytes(data[:-99] if damage == "cut" else data)
    if damage == "inflating":
        with zipfile.ZipFile(tmp_path / "state.pt", "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("archive/more", bytes(2**20))
    with pytest.raises(PocketburstError, match=r"state\.pt: .* it is damaged"):
        Run(BaseStage, tmp_path, {}, None, torch.device("cpu"))


@pytest.mark.parametrize(
    "header",
    [
        {"kind": "model", "network": {"width": 512, "blocks": 32}},
        {"kind": "teacher", "base": {"network": {"width": 512, "blocks": 32}}, "shape": {}},
        {"kind": "burstormer", "shape": {}},
    ],
)
def test_a_checkpoint_cannot_claim_a_model_that_it_does_not_hold(tmp_path, header):
    path = tmp_path / "a.safetensors"
    save_file({"a": torch.ones(9)}, path, {"pocketburst": json.dumps({"version": 2, **header})})
    with pytest.raises(PocketburstError, match=r"a\.safetensors: .* far more weights"):
        read_checkpoint(path, Model, Teacher, Burstormer)
