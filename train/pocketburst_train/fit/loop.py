"""Trains any stage, in one process or in many under torchrun."""

import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.tensorboard import SummaryWriter

from pocketburst.errors import PocketburstError
from pocketburst.files.output import check_output, writing
from pocketburst_train.fit.run_state import STATE, Run
from pocketburst_train.fit.stage import Stage

SAVE_SECONDS = 30
LOG_STEPS = 50


@contextmanager
def _process(kind: str | None) -> Iterator[tuple[torch.device, int]]:
    """This process's device and rank, within its group if torchrun made one."""
    if kind == "cuda" and not torch.cuda.is_available():
        raise PocketburstError("CUDA was asked for, but torch finds no GPU")
    device = torch.device("cpu")
    if kind != "cpu" and torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if "WORLD_SIZE" not in os.environ:
        yield device, 0
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device, dist.get_rank()
    finally:
        dist.destroy_process_group()


class _Reporter:
    """The first process's duties: logging, validating and saving."""

    def __init__(self, run: Run) -> None:
        self.run = run
        with writing(run.folder):
            self.writer = SummaryWriter(run.folder, purge_step=run.step + 1)
        self.saved = self.validated = run.seconds
        self.losses: list[torch.Tensor] = []

    def after_step(self, loss: torch.Tensor) -> None:
        run = self.run
        self.losses.append(loss.detach())
        if len(self.losses) == LOG_STEPS:
            with writing(run.folder):
                self.writer.add_scalar("loss", torch.stack(self.losses).mean(), run.step)
            self.losses.clear()
        if run.seconds - self.validated >= 60 * run.config.validate_minutes:
            self.report()
        elif run.seconds - self.saved >= SAVE_SECONDS:
            run.save()
            self.saved = run.seconds

    def report(self) -> None:
        run = self.run
        run.save()
        with torch.no_grad():
            results = list(run.stage.validate(run.average))
        scores = []
        with writing(run.folder):
            for name, value in results:
                if isinstance(value, float):
                    self.writer.add_scalar(name, value, run.step)
                    scores.append(f"{name} {value:.4g}")
                else:
                    self.writer.add_image(name, value, run.step)
            self.writer.flush()
        text = ", ".join(scores)
        print(f"step {run.step}, {min(run.progress, 1):.0%}: {text}", file=sys.stderr, flush=True)
        self.saved = self.validated = run.seconds


class _Objective(nn.Module):
    """A stage's loss as a module of the trained weights, which DistributedDataParallel wants."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.model, self.run = run.model, run

    def forward(self, key: tuple[int, ...]) -> torch.Tensor:
        return self.run.stage.loss(self.model, self.run.average, key)


def _take_steps(run: Run, rank: int, reporter: _Reporter | None, pause_at: float) -> None:
    """Until the run is finished or `time.monotonic` passes `pause_at`."""
    started, before, paused = time.monotonic(), run.seconds, False
    objective: nn.Module = _Objective(run)
    if dist.is_initialized():
        objective = DistributedDataParallel(objective, find_unused_parameters=True)
    while run.progress < 1 and not paused:
        loss = objective((run.config.seed, rank, run.step))
        loss.backward()
        run.advance()
        now = time.monotonic()
        clock = [before + now - started, now >= pause_at]
        if dist.is_initialized():  # One clock, so that all processes stop at the same step.
            dist.broadcast_object_list(clock)
        run.seconds, paused = clock[0], bool(clock[1])
        if reporter:
            reporter.after_step(loss)


def train(
    kind: type[Stage],
    photos: Path,
    folder: Path,
    settings: dict[str, Any],
    init: Path | None = None,
    device_kind: str | None = None,
    pause_minutes: float = math.inf,
    **inputs: Any,
) -> Path:
    """Trains or resumes the run in a folder, and returns its checkpoint.

    Args:
        settings: Fields of the stage's config; a resumed run keeps those that are not named.
        init: A checkpoint for a new run to start from.
        device_kind: "cpu" or "cuda"; CUDA by default where there is a GPU.
        pause_minutes: Stops this call after so long, leaving the run to be resumed.
        inputs: For the stage, such as other checkpoints that it reads.
    """
    called = time.monotonic()
    torch.set_flush_denormal(True)  # Weights of rejected samples underflow, which CPUs do slowly.
    with _process(device_kind) as (device, rank):
        if rank == 0:
            for name in (STATE, kind.file):
                check_output(folder / name)
        run = Run(kind, folder, settings, init, device, **inputs)
        if run.progress >= 1:
            print(f"{folder}: is finished; raise minutes or steps to go on", file=sys.stderr)
            if rank == 0:
                run.save()
            return run.checkpoint
        data, reporter = run.stage.open(photos), None
        if rank == 0:
            precision = "bf16" if run.config.bf16 else "float32"
            print(
                f"training on {device} in {precision} from step {run.step}: {data}", file=sys.stderr
            )
            reporter = _Reporter(run)
            if init and run.step == 0:
                reporter.report()

        try:
            _take_steps(run, rank, reporter, called + 60 * pause_minutes)
            if reporter:
                reporter.report()
        except KeyboardInterrupt:
            if reporter and run.is_whole:
                run.save()
                print(f"{folder}: is saved at step {run.step}", file=sys.stderr)
            raise
        finally:
            run.stage.resources.close()
            if reporter:
                # A report has flushed all that matters, or has said why not.
                with suppress(OSError):
                    reporter.writer.close()
    return run.checkpoint
