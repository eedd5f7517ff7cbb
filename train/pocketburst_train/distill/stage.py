"""The stage that distils the teacher into the refiner, on the base's real outputs."""

import copy
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pocketburst.errors import PocketburstError
from pocketburst.graphs.contract import STEP_PLANS
from pocketburst.kernels.layout import STATE_RADIUS
from pocketburst_train.data.batches import make_batch
from pocketburst_train.distill.perceptual import Perceptual
from pocketburst_train.distill.student import consistency_target, load_teacher, refine, sample
from pocketburst_train.distill.texture import (
    WINDOW,
    displayed,
    dots_loss,
    grid_loss,
    speckle_loss,
    texture_loss,
    variety_loss,
)
from pocketburst_train.fit.config import Rules, RunConfig
from pocketburst_train.fit.examples import BORDER, ExamplePool, Examples, make_examples
from pocketburst_train.fit.guide import load_guide
from pocketburst_train.fit.pictures import sheet
from pocketburst_train.fit.stage import Stage, seeded
from pocketburst_train.model.cells import to_planes
from pocketburst_train.model.encoded import Encoded
from pocketburst_train.model.model import Model, load_checkpoint
from pocketburst_train.model.refiner import PIXELS, Refiner, RefinerConfig, noise_of

MSE_FLOOR = 2e-6
# The levels of the steps so far, of which the last is trained, and how often each is drawn.
PATHS = {(0,): 0.72, (0, 2): 0.10, (0, 1): 0.06, (0, 1, 2): 0.04, (0, 1, 2, 3): 0.08}
PRICE_SPEED = 8  # Lets the price move faster than the weights, under the same optimizer.
# Where the amount of texture is uncertain, the losses settle on too little for sharp crops. So they
# are shown this share of those crops' change, which makes the refiner add more.
SHOWN = 0.85
TAUGHT = 4  # The teacher is slow, so it sees one in so many crops.


@dataclass(frozen=True)
class DistillConfig(RunConfig):
    """docs/diffusion.md describes each field."""

    minutes: float = 70.0
    crop: int = 16
    wide_share: float = 0.3
    soft_share: float = 0.5
    drawn_share: float = 0.07
    reuse: int = 4
    learning_rate: float = 1e-3
    ema: float = 0.998
    width: int = 32
    bands: int = 32
    blocks: int = 1
    kernel: int = 2
    expansion: int = 1
    cost_db: float = 0.33
    soft_price: float = 0.3
    consistency: float = 3.0
    imitation: float = 5.0
    imitation_steps: int = 0
    texture: float = 0.7
    perceptual: float = 10.0
    speckle: float = 0.25
    dots: float = 300.0
    variety: float = 0.25
    grid: float = 0.3

    def rules(self) -> Rules:
        return {
            **super().rules(),
            "batch": (self.batch in range(2, 1025, 2), "an even number up to 1024"),
            "variety": (self.variety < 1, "below 1"),
            "cost_db": (self.cost_db > 0, "above 0"),
        }


def cost_db(examples: Examples, light: Tensor) -> Tensor:
    """(N,) the PSNR that each changed picture has lost."""
    made, base = (
        (x - examples.truth).square().mean((1, 2, 3)) + MSE_FLOOR
        for x in (light, examples.encoded.light())
    )
    return 10 * (made / base).log10()


def _grew_from(base: Model, start: Model) -> bool:
    """Whether a base is that of `start`, widened or trained further."""
    later, earlier = ([e for e in m.history if e["stage"] == "base"] for m in (base, start))
    went_on = 0 < len(earlier) < len(later) and later[: len(earlier)] == earlier
    return went_on or base.network.config.width > start.network.config.width


def _moved(start: Model, grown: Model) -> Model:
    """A base, with the refiner of the one that it grew from."""
    assert start.refiner
    model = copy.deepcopy(grown)
    model.refiner = start.refiner.widened(grown.network.config.width)
    model.history += [entry for entry in start.history if entry["stage"] in ("teacher", "refiner")]
    return model


class DistillStage(Stage[DistillConfig, Model]):
    file, kind, trains = "refiner.safetensors", DistillConfig, Model

    def __init__(
        self,
        config: DistillConfig,
        device: torch.device,
        model: Path | None,
        teacher: Path | None,
        backbone: Path | None,
        imitate: Path | None = None,
    ) -> None:
        """The paths are the options of `train distill`."""
        super().__init__(config, device)
        if bool(teacher) != bool(config.consistency):
            raise PocketburstError("give either --teacher, or --set consistency=0 to do without")
        if teacher and model:
            raise PocketburstError("--model is for a run without a teacher, which brings its base")
        self.base, self.imitated = model, imitate
        self.guide: Model | None = None
        self.teacher = load_teacher(teacher, device) if teacher else None
        self.perceptual = Perceptual(backbone, device) if config.perceptual else None
        self.judged, self.compared = self.fused(self._judged), self.fused(self._compared)

    def scene_cells(self) -> int:
        return self.config.crop + 2 * BORDER

    @classmethod
    def shape_of(cls, model: Model) -> dict[str, Any] | None:
        return asdict(model.refiner.config) if model.refiner else None

    def build(self, start: Model | None) -> Model:
        base = self.teacher.base if self.teacher else self.base and load_checkpoint(self.base)
        if start and base and _grew_from(base, start):
            start = _moved(start, base)
        if start and base and not start.has_base_of(base):
            raise PocketburstError("this refiner was trained on another base; start a new run")
        model = start or (copy.deepcopy(base) if base else load_checkpoint())
        if self.teacher and not start:
            model.history = list(self.teacher.history)
        model.requires_grad_(False).ranges = {}
        if not (start and model.refiner):
            shape = self.config.shape(RefinerConfig)
            model.refiner = Refiner(shape, model.network.config.width)
        model.refiner.requires_grad_(True)
        self.model, self.student = model, self.fused(model.refiner.forward)
        if self.imitated:
            self.guide = load_guide(self.imitated, model.network.config, self.device)
            if not self.guide.refiner:
                raise PocketburstError(f"{self.imitated}: has no refiner to imitate")
        return model

    @cached_property
    def pool(self) -> ExamplePool:
        return ExamplePool(self.model, self.mix, self.config.reuse, self.guide)

    def loss(self, model: Model, average: Model, key: tuple[int, ...]) -> Tensor:
        assert model.refiner and average.refiner
        config, rng, generator = self.config, np.random.default_rng(key), seeded(key, self.device)
        examples = self.pool.draw(key)
        encoded, side = examples.encoded, config.crop + 2 * STATE_RADIUS
        *before, level = list(PATHS)[rng.choice(len(PATHS), p=list(PATHS.values()))]
        noise = torch.randn(
            config.batch, side, side, PIXELS, generator=generator, device=self.device
        )
        with self.autocast():
            with torch.no_grad():
                last = sample(model.refiner, encoded, before, generator)
            drawn = noise_of(noise)
            change = refine(self.student, encoded, last, drawn, level)
            loss = change.new_zeros(())
            if self.guide and self.guide.refiner:
                theirs = encoded._replace(early=examples.guided[0], late=examples.guided[1])
                wanted = refine(self.guide.refiner, theirs, last, drawn, level)
                loss = loss + config.imitation * (change - wanted).square().mean()
            if self.teacher:
                few = slice(key[-1] % min(TAUGHT, config.batch), None, TAUGHT)
                part = Encoded(*(field[few] for field in encoded))
                target = consistency_target(
                    self.teacher, average.refiner, part, last[few], noise[few], level
                )
                loss = loss + config.consistency * (change[few] - target).square().mean()
        if self.guide and key[-1] < config.imitation_steps:
            return loss
        with self.autocast():
            other = refine(self.student, encoded, last, -drawn, level)
        spent, *pictures = self.judged(model.refiner, examples, change, other)
        loss = loss + spent + config.grid * grid_loss(change, rng)
        # The losses' own grids must not line up with the cells.
        top, left = rng.integers(WINDOW // 2 + 1, size=2)
        size = 8 * config.crop - WINDOW // 2
        made, true = (x[..., top : top + size, left : left + size].contiguous() for x in pictures)
        return loss + config.texture * texture_loss(made, true) + self.compared(made, true.detach())

    def _judged(
        self, refiner: Refiner, examples: Examples, change: Tensor, other: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The terms of the change itself, then the picture and the truth as (N, 3, H, H) sRGB."""
        config, encoded = self.config, examples.encoded
        loss = self._fidelity(refiner, examples, encoded.light(change))
        loss = loss + variety_loss(change, other, config.variety) + config.dots * dots_loss(change)
        shown = encoded.light(change * torch.where(examples.soft, 1, SHOWN).view(-1, 1, 1, 1))
        return loss, displayed(shown, examples.render), displayed(examples.truth, examples.render)

    def _compared(self, made: Tensor, true: Tensor) -> Tensor:
        loss = self.config.speckle * speckle_loss(made, true)
        if self.perceptual:
            with self.autocast():
                loss = loss + self.config.perceptual * self.perceptual(made, true)
        return loss

    def _fidelity(self, refiner: Refiner, examples: Examples, light: Tensor) -> Tensor:
        """The lost PSNR times a Lagrange multiplier, the price.

        The last term moves the price until the crops that are not soft lose `cost_db` on average.
        """
        cost, log_price = cost_db(examples, light), PRICE_SPEED * refiner.log_price - 3
        excess = (2 * (cost.detach() - self.config.cost_db) * ~examples.soft).mean().clamp(-1, 1)
        price = log_price.detach().exp() * torch.where(examples.soft, self.config.soft_price, 1)
        # Squaring keeps the cost from gathering on a few pictures.
        spent = ((cost + cost.relu().square()) * price).mean()
        return spent - 0.01 * excess * (log_price - log_price.detach())

    def validate(self, model: Model) -> Iterator[tuple[str, float | Tensor]]:
        """What each number of steps costs and gains; pictures of the base, one step, the truth."""
        assert model.refiner
        examples = make_examples(model, make_batch(self.held_out, (0,), 16, 0, 8))
        true, rows = displayed(examples.truth, examples.render), []
        for steps, levels in STEP_PLANS.items():
            change = sample(model.refiner, examples.encoded, levels, seeded((0,), self.device))
            light = examples.encoded.light(change)
            rows.append(to_planes(light)[:8])
            if steps:
                yield f"cost_db/{steps}", cost_db(examples, light).mean().item()
            yield f"texture/{steps}", texture_loss(displayed(light, examples.render), true).item()
        yield "pictures", sheet([*rows[:2], to_planes(examples.truth)[:8]])
