"""The operator and the solvers of the classical methods."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, optimize

from pocketburst.classical.dictionary import load_dictionary, save_dictionary
from pocketburst.classical.double import fit_theta, project
from pocketburst.classical.operator import BLOCK_SAMPLES, PAD, Camera, Observed
from pocketburst.classical.register import pooled
from pocketburst.classical.solve import shift_and_add, smoothness, solve
from pocketburst.classical.sparse import lasso
from pocketburst.errors import PocketburstError

examples = settings(max_examples=30, deadline=None, derandomize=True)
seeds = st.integers(0, 1000)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


@examples
@given(seeds, st.integers(2, 4), st.floats(0.2, 1), st.sampled_from([0, 2]), st.booleans())
def test_the_adjoint_is_the_transpose(seed, scale, blur, margin, has_mosaic):
    rng = np.random.default_rng(seed)
    grid = tuple(rng.integers(1, 4, 3))
    mosaic = normal(rng, 3, *grid, 12, 12) if has_mosaic else None
    camera = Camera(rng.uniform(-0.5, 0.5, (*grid, 2)), scale, blur, mosaic, margin)
    picture = normal(rng, 3, *camera.shape)
    samples = normal(rng, *camera(picture).shape)
    expected = np.vdot(picture, camera.adjoint(samples))
    assert np.vdot(camera(picture), samples) == pytest.approx(expected, abs=2e-3)


def test_the_camera_blurs_shifts_and_decimates():
    offsets = np.broadcast_to([1 / 3, -1 / 3], (2, 3, 1, 2))
    camera = Camera(offsets, 3, 1 / 3)
    picture = normal(np.random.default_rng(0), 1, *camera.shape)
    seen = camera(picture)[0, :, :, 0].swapaxes(1, 2).reshape(2 * BLOCK_SAMPLES, 3 * BLOCK_SAMPLES)
    expected = ndimage.gaussian_filter(picture[0], 1)[3 * PAD :: 3, 3 * PAD + 2 :: 3]
    np.testing.assert_allclose(seen, expected[: 2 * BLOCK_SAMPLES, : 3 * BLOCK_SAMPLES], atol=1e-4)


def test_the_solver_reaches_the_minimum():
    rng = np.random.default_rng(0)
    camera = Camera(rng.uniform(-0.5, 0.5, (1, 2, 4, 2)), 2, 0.4)
    weights = rng.random((1, 2, 4, 12, 12), np.float32)
    tile = Observed(camera, normal(rng, 3, 1, 2, 4, 12, 12), weights)
    prior = smoothness(np.array([1.0, 2, 4]), 2)
    picture = solve(tile, prior, shift_and_add(tile), 300)
    pull = camera.adjoint(camera.cut(weights) * (camera.cut(tile.samples) - camera(picture)))
    np.testing.assert_allclose(pull, prior(picture), atol=1e-3)


@examples
@given(seeds, st.floats(0.1, 2))
def test_the_lasso_meets_its_optimality_conditions(seed, eta):
    rng = np.random.default_rng(seed)
    atoms, signals = normal(rng, 2, 24, 12), normal(rng, 2, 5, 12)
    codes = lasso(atoms, signals, eta, 2.0, 2000)
    pull = (signals - codes @ atoms) @ atoms.mT
    assert np.abs(pull).max() < eta + 5e-3
    np.testing.assert_allclose(pull[codes != 0], eta * np.sign(codes[codes != 0]), atol=5e-3)


@examples
@given(seeds, st.floats(0.05, 3))
def test_theta_is_projected_to_the_nearest_allowed_point(seed, size):
    theta = size * np.random.default_rng(seed).normal(size=9)
    nearest = optimize.minimize(
        lambda t: ((t - theta) ** 2).sum(),
        np.zeros(9),
        bounds=[(0, None)] * 9,
        constraints={"type": "ineq", "fun": lambda t: 1 - t.sum()},
        tol=1e-12,
    )
    np.testing.assert_allclose(project(theta), nearest.x, atol=1e-4)


def test_theta_recovers_a_planted_mix():
    predictions = normal(np.random.default_rng(0), 9, 64)
    theta = np.array([0, 0.5, 0, 0.3, 0, 0, 0.1, 0, 0], np.float32)
    np.testing.assert_allclose(fit_theta(predictions, theta @ predictions), theta, atol=0.02)


def test_pooling_removes_jitter_and_keeps_a_moving_part():
    y, x = np.indices((12, 12))
    truth = np.stack([3 + 0.05 * y, -2 - 0.05 * x], -1)[:, :, None]
    truth[:4, :4] += 1.5
    jitter = np.random.default_rng(0).normal(0, 0.05, truth.shape)
    errors = np.abs(pooled(truth + jitter, np.tile(400 * np.eye(2), (12, 12, 1, 1, 1))) - truth)
    assert errors[5:].max() < 0.03
    assert errors[:3, :3].max() < 0.1


def test_dictionary_files(tmp_path):
    atoms = load_dictionary()
    np.testing.assert_allclose(np.linalg.norm(atoms, axis=(1, 2)), 1, atol=1e-3)
    save_dictionary(tmp_path / "same.npz", atoms)
    np.testing.assert_array_equal(load_dictionary(tmp_path / "same.npz"), atoms)
    np.savez(tmp_path / "newer.npz", format_version=2, atoms=atoms)
    np.savez(tmp_path / "pickle.npz", format_version=1, atoms=np.array([{}]))
    np.savez(tmp_path / "small.npz", format_version=1, atoms=atoms[:, :5])
    (tmp_path / "cut.npz").write_bytes((tmp_path / "same.npz").read_bytes()[:999])
    causes = {"newer": "format 2", "pickle": "damaged", "small": "18x18", "cut": "damaged"}
    for name, cause in (causes | {"absent": "No such file"}).items():
        with pytest.raises(PocketburstError, match=f"{name}.npz: .*{cause}"):
            load_dictionary(tmp_path / f"{name}.npz")
