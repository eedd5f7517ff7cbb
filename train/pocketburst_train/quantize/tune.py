"""`train quantize`: calibration, quantization-aware fine-tuning, and each layer's sensitivity."""

import copy
import sys
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from pocketburst.errors import PocketburstError
from pocketburst.files.output import check_output
from pocketburst_train.data.capture import scene_side
from pocketburst_train.data.photos import Photos, split_photos
from pocketburst_train.fit.config import RunConfig
from pocketburst_train.model.checkpoint import checkpoint_path, save_checkpoint
from pocketburst_train.model.model import SHIPPED_CHECKPOINT, Model, Ranges, load_checkpoint
from pocketburst_train.quantize.calibrate import Tiles, calibrate, snr_db, window_cells
from pocketburst_train.quantize.quantizer import simulate

LEARNING_RATE = 2e-5
CHECKS = 4  # Batches from the held-out photos.
TUNING_BATCHES = 256


def _detail(network: nn.Module, inputs: tuple[Tensor, ...], strength: float = 1.0) -> Tensor:
    result = network(*inputs)
    return result if isinstance(result, Tensor) else result[0] + strength * result[1]


class Judge:
    """Compares a network with the float one that it came from, on held-out photos."""

    @torch.no_grad()
    def __init__(self, tiles: Tiles) -> None:
        self.inputs = [tiles(2 * index) for index in range(CHECKS)]
        self.wanted = torch.cat([_detail(tiles.network, inputs) for inputs in self.inputs])

    @torch.no_grad()
    def __call__(self, network: nn.Module) -> float:
        """The signal-to-error ratio of the detail, in dB."""
        return snr_db(self.wanted, torch.cat([_detail(network, x) for x in self.inputs]))


def sensitivity(network: nn.Module, ranges: Ranges, judge: Judge) -> dict[str, float]:
    """The ratio in dB with one activation, or one layer's weights, in int8; the worst first."""
    simulated, rounders = simulate(network, ranges, judge.inputs[0])
    ratios = {}
    for chosen in rounders:
        for name, group in rounders.items():
            for rounder in group:
                rounder.enable_fake_quant(name == chosen)
        ratios[chosen] = judge(simulated)
    felt = {name: ratio for name, ratio in ratios.items() if not name.startswith("state")}
    return dict(sorted(felt.items(), key=lambda item: item[1]))


def fine_tune(tiles: Tiles, ranges: Ranges, steps: int) -> nn.Module:
    """A copy of the network, trained so that in int8 it gives what the original does in float."""
    batch = lru_cache(TUNING_BATCHES)(tiles)
    network = copy.deepcopy(tiles.network).requires_grad_(True)
    simulated, rounders = simulate(network, ranges, batch(0))
    optimizer = torch.optim.Adam(simulated.parameters())
    for step, index in enumerate(np.random.default_rng(0).integers(TUNING_BATCHES, size=steps)):
        inputs = batch(int(index))
        strength = float(step % 3 > 0)  # At 0 the refiner cannot make up for the base's errors.
        with torch.no_grad():
            wanted = _detail(tiles.network, inputs, strength)
        for name, group in rounders.items():
            if name.endswith(".weight"):  # Export scales by the final weights alone.
                group[0].activation_post_process.reset_min_max_vals()
        (_detail(simulated, inputs, strength) - wanted).square().mean().backward()
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
        optimizer.step()
        optimizer.zero_grad()
    network.load_state_dict(dict(simulated.named_parameters()), strict=False)
    return network


def adopt(model: Model, network: nn.Module) -> None:
    """Gives a model the weights of the graph that was made from it at the largest scale."""
    weights = network.state_dict()
    for prefix, part in (("", model.network), ("refiner.", model.refiner)):
        for name, ours in part.state_dict().items() if part else ():
            # The graph pads its noise filters with channels that read only zeros.
            ours.copy_(weights[prefix + name][tuple(map(slice, ours.shape))])


def quantize_checkpoint(
    photos: Path,
    checkpoint: Path | None,
    output: Path,
    batches: int,
    steps: int,
    by_layer: bool,
    seed: int,
) -> None:
    """Writes a copy of a checkpoint with ranges from a folder's training photos."""
    if output.suffix != ".safetensors":
        raise PocketburstError(f"{output}: a checkpoint's name ends in .safetensors")
    check_output(output, [checkpoint_path(checkpoint) if checkpoint else SHIPPED_CHECKPOINT])
    model = load_checkpoint(checkpoint)
    trained = model.history[-1]["config"] if model.history else {}
    data = {name: trained.get(name, getattr(RunConfig, name)) for name in ("held_out", "sensor")}
    side = scene_side(window_cells(model))
    tiles, others = (
        Tiles(model, Photos(paths, side, torch.device("cpu"), data["sensor"]), seed)
        for paths in split_photos(photos, data["held_out"])
    )
    model.ranges, judge, network = calibrate(tiles, batches), Judge(others), tiles.network

    def report(network: nn.Module, when: str) -> float:
        ratio = judge(simulate(network, model.ranges, judge.inputs[0])[0])
        print(f"{when}, int8 follows the float network's output to {ratio:.1f} dB", file=sys.stderr)
        return ratio

    calibrated = report(network, "calibrated")
    if steps and report(tuned := fine_tune(tiles, model.ranges, steps), "fine-tuned") > calibrated:
        adopt(model, tuned)
        model.history.append({"stage": "quantize", "config": data, "steps": steps})
    elif steps:
        print("fine-tuning did not help, so the weights are kept as they were", file=sys.stderr)
    if by_layer:
        print(f"{'alone in int8':<32}{'dB':>6}")
        for name, ratio in sensitivity(network, model.ranges, judge).items():
            print(f"{name:<32}{ratio:>6.1f}")
    save_checkpoint(model, output)
