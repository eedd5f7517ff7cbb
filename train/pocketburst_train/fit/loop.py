"""Trains the base model, in one process or in many under torchrun."""

import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.tensorboard import SummaryWriter

from pocketburst.errors import PocketburstError
from pocketburst_train.data.batches import make_batch
from pocketburst_train.data.capture import scene_side
from pocketburst_train.data.photos import Photos, split_photos
from pocketburst_train.fit import validate
from pocketburst_train.fit.loss import training_loss
from pocketburst_train.fit.run_state import CHECKPOINT, Run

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

    def __init__(self, run: Run, photos: Photos) -> None:
        self.run, self.photos = run, photos
        self.writer = SummaryWriter(run.folder, purge_step=run.step + 1)
        self.saved = self.validated = run.seconds
        self.losses: list[torch.Tensor] = []

    def after_step(self, loss: torch.Tensor) -> None:
        run = self.run
        self.losses.append(loss.detach())
        if len(self.losses) == LOG_STEPS:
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
        scores = validate.validate(run.average, self.photos, self.writer, run.step)
        text = ", ".join(f"{name} {value:.2f} dB" for name, value in scores.items())
        print(f"step {run.step}, {min(run.progress, 1):.0%}: {text}", file=sys.stderr, flush=True)
        self.saved = self.validated = run.seconds


def train_base(
    photos: Path,
    folder: Path,
    settings: dict[str, Any],
    init: Path | None = None,
    device_kind: str | None = None,
    pause_minutes: float = math.inf,
) -> Path:
    """Trains or resumes the run in a folder, and returns its checkpoint.

    Args:
        settings: Fields of `TrainConfig`; a resumed run keeps those that are not named.
        init: A checkpoint for a new run to start from.
        device_kind: "cpu" or "cuda"; CUDA by default where there is a GPU.
        pause_minutes: Stops this call after so long, leaving the run to be resumed.
    """
    called = time.monotonic()
    torch.set_flush_denormal(True)  # Weights of rejected samples underflow, which CPUs do slowly.
    with _process(device_kind) as (device, rank):
        run = Run(folder, settings, init, device)
        config = run.config
        training, held_out = split_photos(photos, config.held_out)
        source = Photos(training, scene_side(config.crop), device)
        reporter = None
        if rank == 0:
            precision = "bf16" if config.bf16 else "float32"
            print(
                f"training on {device} in {precision} from step {run.step}: "
                f"{len(training)} photos, {len(held_out)} held out",
                file=sys.stderr,
            )
            reporter = _Reporter(run, Photos(held_out, scene_side(validate.CELLS), device))
        shared = dist.is_initialized()
        model = DistributedDataParallel(run.model, broadcast_buffers=False) if shared else run.model

        started, before, paused = time.monotonic(), run.seconds, False
        while run.progress < 1 and not paused:
            batch = make_batch(
                source, (config.seed, rank, run.step), config.batch, config.wide_share
            )
            prediction, base = model(*batch.inputs, bf16=config.bf16)
            loss = training_loss(prediction, base, batch)
            loss.backward()
            run.advance()
            now = time.monotonic()
            clock = [before + now - started, now - called >= 60 * pause_minutes]
            if shared:  # All processes follow one clock, so that they stop at the same step.
                dist.broadcast_object_list(clock)
            run.seconds, paused = clock[0], bool(clock[1])
            if reporter:
                reporter.after_step(loss)
        if reporter:
            reporter.report()
            reporter.writer.close()
    return folder / CHECKPOINT
