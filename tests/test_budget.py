"""The counting of a kernel's arithmetic and bytes, on cases whose answer is known."""

import ctypes
import platform
import sys
from importlib import import_module
from pathlib import Path

import halide as hl
import numpy as np
import pytest

from pocketburst.kernels.buffer import Buffer
from pocketburst_kernels.kernel import KERNELS, Floats2, Func, Kernel


@pytest.fixture
def budget(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")
    return import_module("budget")


def product(left: Floats2, right: Floats2) -> Func:
    x, y, k, result = hl.Var("x"), hl.Var("y"), hl.RDom([(0, 5)]), Func("result")
    result[x, y] = 1.0
    result[x, y] += left[k.x, y] * right[x, k.x]
    result.update().vectorize(x, 8)
    return result


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="its target")
def test_a_matrix_product_counts_each_multiplication_once(budget, monkeypatch):
    monkeypatch.setitem(KERNELS, "product", Kernel(product, hot=False))
    kernel = budget.counting_kernel("product")
    buffers = [Buffer.of(np.ones(shape)) for shape in ((3, 5), (5, 16), (3, 16))]
    assert kernel.pb_product(*(ctypes.c_void_p(buffer.address) for buffer in buffers)) == 0
    assert (buffers[-1].array == 6).all()
    counts = [ctypes.c_int64.in_dll(kernel, name).value for name in budget.COUNTERS]
    assert counts == [3 * 5 * 16, 2 * 3 * 5 * 16]


def test_a_kernel_pays_once_for_an_array_that_all_its_calls_share(budget):
    traffic, frames = import_module("costs").Traffic(), np.zeros((2, 100), np.uint16)
    assert [traffic.charge("gather", frames[n]) for n in (0, 1, 0)] == [200, 200, 0]
    assert traffic.charge("align", frames) == 400
    assert sum(traffic.charge("gather", np.zeros(10, np.uint8)) for _ in range(3)) == 30
