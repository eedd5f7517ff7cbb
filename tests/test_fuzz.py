"""Each parser gives a usable result or a message with the file's name, and takes little memory.

POCKETBURST_FUZZ_SECONDS=120 runs each for so much CPU time, on further seeds, and
POCKETBURST_FUZZ_SEED says at which seed to start.
"""

import io
import json
import os
import pickle
import random
import shutil
import struct
import time
import tracemalloc
from collections import Counter
from dataclasses import replace
from itertools import count
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save

import foreign
import mutate
from native import INVALID, Host, HostError
from pocketburst import Burst, PocketburstError, Warp, enhance, load_bundle, read_burst, read_stack
from pocketburst.burst.frame import PATTERNS
from pocketburst.check.baseline import read_baseline
from pocketburst.check.compare import compare
from pocketburst.check.run import graph_figures
from pocketburst.evaluate.sets.dataset import open_dataset
from pocketburst.evaluate.sets.sample import write_codes
from pocketburst.files.card import group_files
from pocketburst.files.dng import write_raw_dng
from pocketburst.files.opcode_list import Opcode, pack_opcodes, parse_opcodes
from pocketburst.files.opcodes import read_shading, shading_opcodes
from pocketburst.files.warp_opcodes import warp_opcodes
from pocketburst.pipeline.refine import Sampler
from pocketburst.simulate import phone
from pocketburst.simulate.sensor import read_sensor
from pocketburst_cli.main import main
from pocketburst_train.burstormer.model import Burstormer
from pocketburst_train.diffusion.teacher import Teacher
from pocketburst_train.fit.base import BaseStage
from pocketburst_train.fit.run_state import Run
from pocketburst_train.model.checkpoint import read_checkpoint, save_checkpoint
from pocketburst_train.model.model import Model
from scenes import burst_of, moved, scene, shoot
from test_files_card import frame_of
from test_native import assert_same_photo

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SECONDS = float(os.environ.get("POCKETBURST_FUZZ_SECONDS", 0))
FIRST_SEED = int(os.environ.get("POCKETBURST_FUZZ_SEED", 0))
FROZEN = Path(__file__).parent / "frozen"
MAX_BYTES = 64 * 2**20
FRAME = next(
    phone.phone_burst(np.full((64, 96, 3), 99, np.uint8), 1, 800, np.random.default_rng(0))
)


def seeds(rounds):
    """So many, and more while there is time."""
    end = time.process_time() + SECONDS
    for done in count():
        if done >= rounds and time.process_time() > end:
            return
        yield FIRST_SEED + done


def fuzz(path, damage, use, rounds, named=None):
    """Writes `damage(rng)` to the path and calls `use(rng)`, which asserts what it can."""
    outcomes, faults = Counter(), {}
    tracemalloc.start()
    try:
        for seed in seeds(rounds):
            rng = random.Random(seed)
            path.write_bytes(damage(rng))
            tracemalloc.reset_peak()
            try:
                use(rng)
                outcomes["read"] += 1
            except PocketburstError as error:
                outcomes["refused"] += 1
                if not str(error).startswith(str(named or path)):
                    faults.setdefault(f"no name in: {str(error)[:40]}", seed)
            except Exception as error:
                faults.setdefault(repr(error)[:70], seed)
            if tracemalloc.get_traced_memory()[1] > MAX_BYTES:
                faults.setdefault("a large allocation", seed)
    finally:
        tracemalloc.stop()
    print(dict(outcomes), *(f"seed {seed}: {fault}" for fault, seed in faults.items()), sep="\n")
    assert not faults
    assert outcomes["read"] and outcomes["refused"]


def damaged_json(fields):
    def damage(rng):
        data = json.dumps(mutate.tree(rng, fields)).encode()
        return mutate.noise(rng, data) if rng.random() < 0.1 else data

    return damage


def test_tags(tmp_path, foreign_raw):
    place = {"GPSLatitudeRef": "N", "GPSLatitude": (1, 2, 3), "LensModel": "A lens"}
    write_raw_dng(tmp_path / "a.dng", replace(FRAME, exif={**FRAME.exif, **place}))
    write_raw_dng(tmp_path / "b.dng", replace(FRAME, black=-2, crop=(2, 2, 30, 20)), compress=True)
    tiled = {"byteorder": ">", "tile": (16, 16)}
    foreign_raw(FRAME.mosaic, "c.dng", tiled, True, LinearizationTable=(3, range(1024)))
    foreign_raw(FRAME.mosaic, "d.dng", DNGVersion=None)
    files = [path.read_bytes() for path in sorted(tmp_path.iterdir())]
    path = tmp_path / "damaged.dng"
    enhance(Burst([FRAME]), scale=1, steps=0)

    def use(rng):
        (frame,) = read_burst(path, 1).frames
        if frame.is_bayer:
            write_raw_dng(tmp_path / "a.dng", frame)
        if rng.random() < 0.1:
            enhance(Burst([frame]), scale=1, steps=0, threads=1).save(tmp_path / "a.jpg")

    fuzz(path, lambda rng: mutate.tiff(rng, rng.choice(files)), use, 80)


def test_dng_codecs_and_sensors(tmp_path, foreign_raw):
    rgb = np.random.default_rng(0).integers(0, 1024, (36, 48, 3), np.uint16)
    grey, tiles = rgb[..., 0].copy(), {"tile": (32, 32)}
    lossy = {"encode": imagecodecs.jpeg8_encode, "compression": foreign.LOSSY_JPEG, **tiles}
    quad = foreign.cfa(np.kron([[0, 1], [1, 2]], np.ones((2, 2), int)))
    levels = {"BlackLevel": (5, [1, 2, 3]), "WhiteLevel": (3, [999, 1023, 1023])}
    kinds = [
        (rgb, foreign.lossless_jpeg(12, **tiles), {"LinearizationTable": (3, range(0, 4096, 4))}),
        (rgb.astype(np.uint8), lossy, foreign.curves((0, [0, 0.1, 0.9]), (1, grey[0]))),
        (rgb, foreign.jpeg_xl(10, rowsperstrip=20), levels),
        (rgb, {"compression": "zlib", "predictor": 2, "planarconfig": "separate"}, {}),
        (np.float16(rgb / 999), {"compression": "zlib", "predictor": 3, **tiles}, {}),
        (grey, foreign.jpeg_xl(**tiles), quad | {"RowInterleaveFactor": (3, 2)}),
        (grey, {}, foreign.cfa(foreign.XTRANS)),
    ]
    files = [foreign.dng(foreign_raw, *kind, **tags).read_bytes() for *kind, tags in kinds]
    path = tmp_path / "damaged.dng"

    def damage(rng):
        return rng.choice([mutate.tiff, mutate.tiff, mutate.noise])(rng, rng.choice(files))

    fuzz(path, damage, lambda _: read_burst(path, 1), 200)


@pytest.mark.parametrize("suffix", ["heic", "mp4", "mkv", "jpg"])
def test_pictures_and_video(tmp_path, suffix):
    rgb = np.random.default_rng(0).integers(0, 9, (32, 48, 3), np.uint8)
    path = tmp_path / f"damaged.{suffix}"
    exif = Image.Exif()
    exif.update({271: "Acme", 274: 6})
    if suffix == "heic":
        foreign.heic(path, rgb, exif=exif.tobytes(), quality=30)
    elif suffix == "jpg":
        Image.fromarray(rgb).save(path, exif=exif)
    else:
        keys = {"location": "+48.8+002.2/", "creation_time": "2024-05-06T07:08:09Z"}
        foreign.video(path, [np.full_like(rgb, i) for i in range(9)], rotation=[90], metadata=keys)
    data = path.read_bytes()
    read_stack(path)  # Its first use imports much, which is not to be traced.

    def damage(rng):
        return rng.choice([mutate.fields, mutate.noise])(rng, data)

    fuzz(path, damage, lambda _: read_stack(path, 1), 60)


def test_opcodes(tmp_path):
    path, whole = (
        tmp_path / "list",
        shading_opcodes(replace(FRAME, shading=FRAME.shading[::6, ::8])),
    )

    def damage(rng):
        data = whole
        for _ in range(rng.choice([1, 2, 4])):
            data = (mutate.fields if rng.random() < 0.9 else mutate.noise)(rng, data)
        return data

    def use(rng):
        data = path.read_bytes()
        lists = rng.choice([(data, b""), (b"", data), (data, data)])
        try:
            gains = read_shading(*lists, "GRBG", FRAME.mosaic.shape)
        except PocketburstError as error:  # `read_burst` adds the name.
            raise PocketburstError(f"{path}: {error}") from None
        assert gains is None or 2**-16 <= gains.min() <= gains.max() <= 2**16

    fuzz(path, damage, use, 200)


def test_opcodes_from_a_file_to_its_photo(tmp_path, foreign_raw):
    gains = FRAME.shading[::6, ::8]
    numbers = struct.pack(">11I", 0, 2, 1, 3, 4, 20, 21, 5, 6, 9, 8)  # Two points and a rectangle
    points = Opcode("FixBadPixelsList", numbers)
    vignette = Opcode("FixVignetteRadial", struct.pack(">7d", 0.5, 0.2, 0, 0, 0, 0.4, 0.6))
    warps = (
        Warp([[size, 0, -0.06] for size in (0.98, 0.97, 0.96)], (0.002, -0.003)),
        Warp([1.02, 0, 0.1], model="fisheye"),
        Warp([1, 0.03], valid=(0.2, 0.9), model="reciprocal"),
    )
    curves = foreign.curves((0, [0, 0.1, 0.9]), (0, np.uint16([0, 900, 65535])))["OpcodeList2"][1]
    maps = list(parse_opcodes(shading_opcodes(replace(FRAME, shading=gains))))
    lists = {
        "OpcodeList1": [points, Opcode("FixBadPixelsConstant", bytes(8))],
        "OpcodeList2": [points, vignette, *maps, *parse_opcodes(curves)],
        "OpcodeList3": [vignette, maps[0], *parse_opcodes(warp_opcodes(warps))],
    }
    sensors = [
        (FRAME.mosaic, {}),
        (np.dstack([FRAME.mosaic] * 3), {}),
        (FRAME.mosaic, foreign.cfa(np.kron([[0, 1], [1, 2]], np.ones((2, 2), int)))),
    ]
    path = tmp_path / "damaged.dng"
    enhance(Burst([replace(FRAME, warps=warps)]), scale=1, model=(bundle := load_bundle("fast")))

    def damaged(rng, opcode):
        payload, action = bytearray(opcode.payload), rng.random()
        if action < 0.3:
            payload = mutate.fields(rng, payload)
        elif action < 0.7 and opcode.name.startswith(("Warp", "FixVignette")):
            # These doubles pass the parser's checks more often than extreme ones do.
            at = rng.randrange(4 * opcode.name.startswith("Warp"), len(payload) - 7, 8)
            struct.pack_into(">d", payload, at, rng.choice([0, 1, rng.uniform(-1, 5)]))
        return Opcode(opcode.name, bytes(payload), rng.random() < 0.3)

    def damage(rng):
        samples, tags = rng.choice(sensors)
        for tag, opcodes in lists.items():
            chosen = [damaged(rng, one) for one in rng.choices(opcodes, k=rng.randrange(4))]
            tags = tags | {tag: (7, pack_opcodes(chosen))}
        return foreign.dng(foreign_raw, samples, WhiteLevel=(3, 1023), **tags).read_bytes()

    def use(rng):
        burst, crop = read_burst(path, 1), rng.choice([None, (40, 0, 8, 5)])
        photo = enhance(burst, scale=1, crop=crop, also=["scene"], model=bundle, threads=1)
        assert photo.pixels.shape == (*(crop or (48, 32))[:-3:-1], 3)
        photo.also["scene"].save(tmp_path / "merged.dng")

    fuzz(path, damage, use, 12)


def test_cards(tmp_path, capsys):
    """Each file is in one burst, each burst gets a photo or a message, and no frame is changed."""
    for seed in seeds(4):
        rng, card, out = random.Random(seed), tmp_path / f"{seed}", tmp_path / f"{seed}-photos"
        name, second, has_clock = "a", 0, rng.random() < 0.8
        for index in range(rng.choice([1, 3, 6, 10, 10, 36])):
            name = rng.choice("abc-") if rng.random() < 0.2 else name
            second += rng.choice([0, 0, 0, 0, 1, 1, 3, 70, -5, -(10**9) * (second >= 0)])
            taken = second if has_clock and rng.random() < 0.95 else None
            frame = frame_of(name, index, taken, stops=rng.choice([0] * 6 + [-3, 3, -12, 9]))
            if rng.random() < 0.1:
                other = {"pattern": "GRBG"}, {"camera": "Other"}, {"mosaic": frame.mosaic[:17, :99]}
                frame = replace(frame, **rng.choice(other))
            stem = rng.choice([f"{index}"] * 6 + [f"{index // 2}", f"é {index}", f"{index}.dng"])
            path = card / f"{stem}.{rng.choice(['dng', 'dng', 'DNG'])}"
            path.unlink(missing_ok=True)
            write_raw_dng(path, frame, rng.random() < 0.2)
            if rng.random() < 0.1:
                path.write_bytes(rng.choice([mutate.tiff, mutate.noise])(rng, path.read_bytes()))
        before = {path: path.read_bytes() for path in card.iterdir()}
        groups = list(group_files(before, True, "decoded", 1))
        assert sorted(path for group in groups for path in group.files) == sorted(before), seed
        options = ["--scale", "1", "--model", "fast", "--threads", "1"]
        status = main(["enhance", str(card), "-o", f"{out}/", *options])
        failed = capsys.readouterr().err.count("no photo of")
        assert bool(status) == bool(failed), seed
        assert len(list(out.glob("*.jpg"))) + failed == len(groups), seed
        assert before == {path: path.read_bytes() for path in card.iterdir()}, seed
        shutil.rmtree(card)


def test_the_c_host_gives_pythons_photo_of_odd_bursts():
    bundle = load_bundle("fast")
    for seed in seeds(6):
        rng = random.Random(seed)
        width, height = (rng.choice([16, 17, 33, rng.randrange(16, 300)]) for _ in range(2))
        fields = {"pattern": rng.choice(PATTERNS), "shot": rng.choice([0, 1e-4, 0.05])}
        fields |= {"is_quad": min(width, height) >= 32 and rng.random() < 0.3}
        fields |= {"noise": rng.choice([None, (1e-3, 1e-6), (1, 1), (0, 1e-30)])}
        fields |= {"baseline_exposure": rng.choice([0, 0, -16, 16])}
        fields |= {"shading": rng.choice([None, np.full((1, 1, 3), 256), FRAME.shading])}
        view, frames = scene(300, 300), []
        for index in range(rng.choice([1, 2, 3, 5, 32 if width * height < 4000 else 4])):
            gain, reach = rng.choice([1, 1, 1, 0, 0.01, 4, 1e4]), rng.choice([0, 3, 3, 200])
            tags = {"ExposureBiasValue": rng.choice([0, -2, -1e9]), "ExposureProgram": index % 2}
            frame = shoot(
                moved(view, rng.uniform(-reach, reach), rng.uniform(-reach, reach)),
                rng.randrange(9),
                gain=gain,
                exposure=rng.choice([None, 1, gain or None, 1e-30, 1e30]),
                exif=tags,
                **fields,
            )
            levels = rng.choice([{}] * 8 + [{"black": -9e4}, {"white": 257}, {"white": 1e9}])
            frames.append(replace(frame, mosaic=frame.mosaic[:height, :width], **levels))
        x, y = rng.randrange(width), rng.randrange(height)
        crop = x, y, rng.randint(1, width - x), rng.randint(1, height - y)
        options = {"scale": rng.choice([1, 2] if fields["is_quad"] else [1, 2, 4])}
        options |= {"color": rng.choice(["srgb", "srgb16", "linear"])}
        print("seed", seed)
        assert_same_photo(frames, bundle, rng.choice([None, crop]), rng.choice([1, 3]), **options)


def test_the_c_host_refuses_or_survives_absurd_fields():
    bundle, frames, outcomes = load_bundle("fast"), burst_of(scene(40, 34), 3).frames, Counter()
    arrays = {"black": 4, "shot": 3, "read": 3, "neutral": 3, "camera_to_srgb": 9}
    reals = [*mutate.REALS, 3e38, -3e38, 1e-38, 1, 255.9, 256.0001]
    for seed in seeds(40):
        rng, host = random.Random(seed), Host()
        try:
            for frame in frames[: rng.randint(1, 3)]:
                name = rng.choice([*arrays, "white", "exposure", "exposure_bias"])
                value = tuple(rng.choices([1, rng.choice(reals)], k=arrays.get(name, 1)))
                host.add(frame, **{name: value if name in arrays else value[0]})
            region = [rng.choice([n] * 12 + [-1, 0, 9, 41]) for n in (0, 0, 40, 34)]
            host.preview(region, host.sharpest())
            host.render(bundle, region, host.sharpest())
            outcomes["rendered"] += 1
        except HostError as error:
            assert error.args[0] == INVALID, (seed, error)
            outcomes["refused"] += 1
    print(dict(outcomes))
    assert outcomes["rendered"] and outcomes["refused"]


def test_pickles(tmp_path):
    crop = tmp_path / "0001_0000"
    exposure = {"ExposureTime": np.float32(0.01), "ISOSpeedRatings": [100], "FNumber": (1.7,)}
    tags = {f"{part} {name}": exposure[name] for part in ("Image", "EXIF") for name in exposure}
    meta = {
        "black_level": np.zeros(4, np.int64),
        "cam_wb": torch.tensor([2.0, 1, 1, 1.5]),
        "rgb_xyz_matrix": np.asfortranarray(phone.XYZ_TO_CAMERA),
        "exif_data": tags | {"Image Tag 0xC761": [(1e-4,), (0.0,)] * 3},
    }
    files = [pickle.dumps(meta, protocol) for protocol in (2, 3, 5)]
    write_codes(crop / "samsung_00/im_raw.png", np.ones((8, 8, 4), np.uint16))
    write_codes(crop / "canon/im_raw.png", np.ones((64, 64, 3), np.uint16))
    path = crop / "canon/meta_info.pkl"
    (crop / "samsung_00/meta_info.pkl").symlink_to(path)
    dataset = open_dataset(tmp_path).files

    def use(rng):
        sample = dataset.read(crop.name, 1)
        assert np.isfinite(sample.display.render(sample.truth)).all()

    fuzz(path, lambda rng: mutate.pickled(rng, rng.choice(files)), use, 150, crop)


def test_manifests(tmp_path):
    folder = shutil.copytree(load_bundle().folder, tmp_path / "bundle")
    path = folder / "manifest.json"
    fields = json.loads(path.read_text())

    def use(rng):
        bundle = load_bundle(folder)
        figures = graph_figures(bundle)
        json.dumps([figures, bundle.manifest.tools], allow_nan=False)
        f"{bundle.manifest.precision}{bundle.manifest.tools}{figures}".encode()
        assert min(figures.values()) >= 0
        for entry in bundle.manifest.graphs.values():
            assert not entry.operators or entry.operators.delegated <= entry.operators.total
            for port in (*entry.inputs.values(), *entry.outputs.values()):
                assert np.broadcast_to(0, port.shape).size < 2**30

    fuzz(path, damaged_json(fields), use, 300, folder)


def test_baselines(tmp_path):
    path, bundle = tmp_path / "baseline.json", load_bundle()

    def use(rng):
        baseline = read_baseline(path)
        Sampler(bundle, **baseline.settings.sampling)
        for entry in baseline.bundles:
            verdicts = compare(entry.figures, entry.figures, baseline.tolerances)
            assert all(verdict.status == "passed" for verdict in verdicts)
            f"{baseline.locate(entry.path)}{entry.format}{''.join(entry.figures)}".encode()
        baseline.write()
        assert read_baseline(path) == baseline

    fuzz(path, damaged_json(json.loads((FROZEN / "baseline-1.json").read_text())), use, 150)


def test_sensor_profiles(tmp_path):
    path = tmp_path / "sensor.json"

    def use(rng):
        shots = read_sensor(path).draw(np.random.default_rng(0), 4)
        assert all(np.isfinite(np.float32(part)).all() for part in shots)
        assert np.isfinite(np.float32(1 / shots.neutral)).all()

    fuzz(path, damaged_json(json.loads((FROZEN / "sensor-v1.json").read_text())), use, 150)


def test_checkpoint_headers(tmp_path):
    path, tensors = tmp_path / "a.safetensors", load_file(FROZEN / "checkpoint-2.safetensors")
    with safe_open(FROZEN / "checkpoint-2.safetensors", "pt") as file:
        header = damaged_json(json.loads(file.metadata()["pocketburst"]))

    def damage(rng):
        data = save(tensors, {"pocketburst": header(rng).decode("latin-1")})
        return mutate.noise(rng, data) if rng.random() < 0.2 else data

    def use(rng):
        model = read_checkpoint(path, Model, Teacher, Burstormer)
        assert all(-1e30 < low <= high < 1e30 for low, high in model.ranges.values())
        assert all(isinstance(record["config"], dict) for record in model.history)
        assert isinstance(model.network.config.blocks, int)
        save_checkpoint(model, path)

    fuzz(path, damage, use, 40)


def test_training_states(tmp_path):
    state = torch.load(FROZEN / "state-2.pt", weights_only=True)
    torch.optim.AdamW([torch.zeros(1)])  # Its first use imports much, which is not to be traced.

    def damage(rng):
        torch.save(mutate.tree(rng, state), file := io.BytesIO())
        return mutate.noise(rng, file.getvalue()) if rng.random() < 0.2 else file.getvalue()

    def use(rng):
        run = Run(BaseStage, tmp_path, {}, None, torch.device("cpu"))
        assert run.progress >= 0
        if run.progress < 1:
            run.advance()
        run.save()

    fuzz(tmp_path / "state.pt", damage, use, 12, tmp_path)
