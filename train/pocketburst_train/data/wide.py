"""Training bursts from a wider camera model: what real lenses, sensors, hands and scenes add."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pocketburst.burst.frame import Floats
from pocketburst.simulate import camera
from pocketburst.simulate.camera import log_uniform
from pocketburst.simulate.sensor import Sensor, Shot
from pocketburst_train.data.capture import SCENE_MARGIN, Batch, Rig, enlarged, inside_margin, tensor
from pocketburst_train.data.defects import cut_off, flow_error, frame_edges, noise_guess
from pocketburst_train.data.protocol import PIXEL_TAPS, linear_srgb

# The truth keeps this share of the lens's blur. The network is not told the lens, so asking it to
# undo all of the blur would make it ring on sharp lenses. It keeps less of a lens that is known.
KEPT_BLUR = 0.3
BLUR = (0.075, 0.7)  # Standard deviations in sensor pixels.


def _sometimes(rng: np.random.Generator, chance: float, values: Floats, other: float) -> Floats:
    """Keeps each row of `values` with the given chance, and puts `other` in the rest."""
    keep = rng.random((len(values),) + (1,) * (values.ndim - 1)) < chance
    return np.where(keep, values, other)


def draw_scenes(crops: Tensor, rng: np.random.Generator, own: Shot | None) -> tuple[Tensor, Floats]:
    """Soft or sharp, dark or blown, in any colours or in a sensor's own.

    Returns:
        (N, 3, H, H) camera RGB, where 1 clips, and (N, 3, 3) matrices from there to a display.
    """
    count, _, side, _ = crops.shape
    cameras = camera.draw_cameras(rng, count)
    purity = _sometimes(rng, 0.5, rng.random((count, 1, 1)), 0)
    matrix: Floats = cameras.srgb_to_camera * (1 - purity) + np.eye(3) * purity
    gains = cameras.gains * _sometimes(rng, 0.5, log_uniform(rng, 0.25, 1.5, (count, 3)), 1)
    if own:
        matrix, gains = np.linalg.inv(own.camera_to_srgb), own.neutral * cameras.gains[:, 1:2]
    display = np.linalg.inv((gains / gains.mean(1, keepdims=True))[..., None] * matrix)
    gains *= log_uniform(rng, 0.06, 2.5, (count, 1))
    matrix = gains[..., None] * matrix[..., rng.permutation(3)]

    zoom = rng.uniform(1, 2) if rng.random() < 0.4 else 1
    part = round(side / zoom)
    light = linear_srgb(crops[..., :part, :part])
    # Photos have had their highlights compressed; this gives some of that contrast back.
    boost = tensor(_sometimes(rng, 0.4, log_uniform(rng, 0.5, 8, (count, 1, 1)), 0), crops)
    light = light * (1 + boost * light * light)
    scene = (tensor(matrix, crops) @ light).view(count, 3, part, part)
    return enlarged(scene, side).clip_(min=0), display


def lens(scene: Tensor, rng: np.random.Generator, blur: tuple[float, float]) -> Tensor:
    """Gaussian blur that differs a little by axis and colour, with colour fringes."""
    count, _, side, _ = scene.shape
    sigma = (
        rng.uniform(*blur, (1, count, 1, 1))
        * camera.OVERSAMPLING
        * rng.uniform(0.8, 1.2, (2, count, 3, 1))
    )
    fringe = rng.normal(size=(2, count, 3, 1)) * log_uniform(rng, 0.05, 1, (1, count, 1, 1))
    fringe[:, :, 1] = 0
    more = max(0, round(2.5 * camera.OVERSAMPLING * blur[1]) - 7)  # Kernel, for a softer lens.
    kernels = np.exp(-0.5 * ((np.arange(-7 - more, 8 + more) - fringe.clip(-2, 2)) / sigma) ** 2)
    across, down = tensor(kernels / kernels.sum(-1, keepdims=True), scene).flatten(1, 2)
    planes = scene.view(1, -1, side, side)
    planes = F.pad(planes, [more] * 4, "reflect") if more else planes
    if planes.is_cpu:  # A GPU has its quick depthwise kernel for the other layout.
        planes = planes.contiguous(memory_format=torch.channels_last)
    planes = F.conv2d(planes, across[:, None, None], padding=(0, 7), groups=3 * count)
    planes = F.conv2d(planes, down[:, None, :, None], padding=(7, 0), groups=3 * count)
    return planes.contiguous().view(scene.shape)


def hand_shake(rng: np.random.Generator, count: int, frames: int) -> Floats:
    """Hand shake, down to a tripod's, which covers few sub-pixel phases."""
    motion = camera.draw_motion(rng, count, frames)
    motion *= _sometimes(rng, 0.3, log_uniform(rng, 0.002, 0.2, (count, 1, 1)), 1)
    motion[..., 2] *= rng.uniform(0, 1.5, (count, 1))
    motion[:, 0] = 0
    return motion


def _taps(rng: np.random.Generator, count: int, frames: int) -> Floats:
    """(N, F, 4, 2) points that stand for a pixel's area, drawn out in frames with motion blur."""
    area = PIXEL_TAPS * rng.uniform(1.4, 2.2, (count, 1, 1, 1))
    streak = _sometimes(rng, 0.25, rng.normal(size=(count, frames, 1, 2)), 0)
    streak *= log_uniform(rng, 0.3, 4, (count, frames, 1, 1))
    streak[:, 0] = 0
    return area + streak.clip(-6, 6) * np.array([[-1], [1 / 3], [-1 / 3], [1]])


class _Intruders:
    """An ellipse of another scene that moves through some bursts, and stray frames."""

    def __init__(self, rng: np.random.Generator, scene: Tensor, frames: int) -> None:
        count, _, self.side, _ = scene.shape
        centre = rng.uniform(0, self.side, (count, 2))
        centre[rng.random(count) > 0.45] = 1e6
        speed = log_uniform(rng, 1, 100, (count, 1, 1))
        times = np.arange(frames) - rng.integers(frames, size=(count, 1)) * 1.0
        times = np.take_along_axis(times, np.argsort(times != 0, 1, kind="stable"), 1)
        path = rng.normal(size=(count, 1, 2)) * times[..., None] / 2
        path = (path + rng.normal(size=(count, frames, 2)) * rng.random((count, 1, 1))) * speed
        stray = rng.normal(size=(count, frames, 2)) * log_uniform(rng, 2, 100, (count, frames, 1))
        stray *= rng.random((count, frames, 1)) < _sometimes(rng, 0.2, rng.random((count, 1, 1)), 0)
        path[:, 0] = stray[:, 0] = 0
        angle = rng.uniform(0, np.pi, count)
        axes = camera.frame_to_scene(np.outer(angle, [0, 0, 1]), (0, 0))[..., :2]
        axes = axes / log_uniform(rng, 6, 400, (count, 2, 1))
        self.centre = tensor(centre, scene)[:, None, :, None, None]
        self.path, self.stray = (tensor(v, scene)[..., None, None] for v in (path, stray))
        self.axes = tensor(axes, scene)[..., None, None, None]
        self.own = tensor(np.arange(count), scene).view(-1, 1, 1, 1)

    def covers(self, positions: Tensor) -> Tensor:
        """(N, F, 2, W, W) positions -> (N, F, W, W) whether the ellipse is there."""
        x, y = (positions - self.centre).unbind(2)
        u, v = (self.axes[:, i, 0] * x + self.axes[:, i, 1] * y for i in range(2))
        return u * u + v * v < 1

    def look(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Where each sample really looks, and in which scene."""
        positions = positions + self.stray
        moved = positions - self.path
        covered = self.covers(moved)
        positions = torch.where(covered[:, :, None], moved, positions)
        # Whatever leaves the scene is folded back into it.
        low = SCENE_MARGIN // 2
        span = self.side - 1 - 2 * low
        folded = (positions - low) / (2 * span)
        folded = (folded - folded.round()).abs() * (2 * span) + low
        return folded, torch.where(covered, self.own.roll(1, 0), self.own)

    def truth(self, scene: Tensor) -> Tensor:
        """(N, 3, H, H) scenes -> what the reference sees inside the margin."""
        scene = inside_margin(scene)
        side = scene.shape[-1]
        line = torch.arange(side, device=scene.device) + float(SCENE_MARGIN)
        grid = torch.stack(torch.meshgrid(line, line, indexing="xy"))[None, None]
        return torch.where(self.covers(grid), scene.roll(1, 0), scene)


def wide_batch(
    crops: Tensor,
    frames: int,
    rng: np.random.Generator,
    generator: torch.Generator,
    sensor: Sensor | None = None,
) -> Batch:
    """Bursts from (N, 3, H, H) uint8 sRGB crops. A sensor narrows noise, levels and colours."""
    count = len(crops)
    own = sensor.draw(rng, count) if sensor else None
    sharp, display = draw_scenes(crops, rng, own)
    blur = (sensor and sensor.blur) or BLUR
    scene = lens(sharp, rng, blur)
    kept = KEPT_BLUR * min(1, (blur[1] - blur[0]) / (BLUR[1] - BLUR[0]))
    shot = log_uniform(rng, 1.5e-5, 0.015, count)
    read = camera.typical_read_noise(shot) * log_uniform(rng, 0.2, 5, count)
    if own:
        shot, read = own.shot, own.read
    errors = flow_error(rng, crops.shape[-1], frames, shot, local=True)
    rig = Rig(scene, hand_shake(rng, count, frames), errors)
    taps, intruders = _taps(rng, count, frames), _Intruders(rng, scene, frames)

    exposure = _sometimes(rng, 0.12, log_uniform(rng, 0.25, 3, (count, frames)), 1)
    flicker = 1 + rng.normal(size=(count, frames)) * log_uniform(rng, 1e-3, 0.015, (count, 1))
    exposure[:, 0] = flicker[:, 0] = 1
    levels = 2.0 ** rng.choice([10, 10, 12, 14], count) - 1
    darkest = -0.06 * (rng.random(count) < 0.7)  # Some sensors clip at their black level.
    if own:
        levels, darkest = own.levels, own.floor

    def per_burst(values: Floats) -> Tensor:
        return tensor(values, scene).view(-1, 1, 1, 1)

    stated, true = (tensor(gain, scene)[..., None, None] for gain in (exposure, exposure * flicker))
    positions, source = intruders.look(rig.positions)
    clean = rig.read(scene, positions, taps, source).mean(0) * true
    unit = torch.randn(clean.shape, generator=generator, device=clean.device)
    counts = camera.add_noise(clean, per_burst(shot), per_burst(read), unit)
    counts = (counts * per_burst(levels)).round_() / per_burst(levels)
    counts = cut_off(counts, darkest, 1 / levels, read).clip_(max=1)
    clipped = (counts >= 1) & (stated > 1)  # By a frame that is brighter than the reference.
    told_read = _sometimes(rng, 0.8, read, 0) + 1 / (12 * levels**2)
    return Batch(
        (counts / stated).clip_(max=1),
        frame_edges(rng, rig) * ~clipped,
        rig.offsets,
        tensor(exposure, scene),
        tensor(noise_guess(rng, shot[:, None], told_read[:, None]), scene),
        intruders.truth(sharp.lerp(scene, kept)).clip_(max=1),
        tensor(display, scene),
        scene.new_ones(count),
        tensor(display, scene),
    )
