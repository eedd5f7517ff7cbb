"""Damage that knows a format's structure, and so gets past a parser's first checks."""

import copy
import math
import pickle
import pickletools
import struct
from itertools import pairwise

WORDS = [0, 1, 2, 3, 7, 16, 255, 256, 15_000, 65_535, 2**16, 2**24, 2**31 - 1, 2**31, 2**32 - 1]
REALS = [0.0, -1.0, 0.5, 1e-300, 1e-30, 1e-9, 1e9, 1e30, 1e300, math.inf, -math.inf, math.nan]
VALUES = [*WORDS, *REALS, -1, 2**63, 10**400, None, True, "", "a", "1", "5%", "..", "/", "a\0b"]
VALUES += ["\ud800", "x" * 5000, [], {}, [[]], [0], [1, 2], [None], {"a": 1}, {"a": {"b": []}}]
TIFF_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8}
# Tags that few files have: sub-directories, tiles, sample format, DNG's levels and calibration.
RARE_TAGS = [254, 322, 323, 324, 325, 330, 339, 34665, 34853, *range(50706, 50731), 50829, 51022]
RARE_TAGS += [277, 284, 317, 50974, 50975, 52547]  # The layout of the samples


def noise(rng, data):
    """Changed, lost or repeated bytes."""
    data, at = bytearray(data), rng.randrange(len(data) + 1)
    end = at + rng.choice([1, 1, 2, 4, 40])
    other = rng.choice([rng.randbytes(end - at), bytes(end - at), b"", data[at:end] * 2])
    data[at : end if rng.random() < 0.9 else None] = other
    return bytes(data)


def fields(rng, data, start=0, end=None, order=">"):
    """One aligned number becomes an extreme one."""
    data = bytearray(data)
    form = rng.choice("IIIHfd")
    value = rng.choice(REALS if form in "fd" else WORDS)
    value = {"H": lambda: value % 2**16, "f": lambda: min(value, 1e38)}.get(form, lambda: value)()
    packed = struct.pack(order + form, value)
    at = rng.randrange(start, max(end or len(data), start + 1), min(len(packed), 4))
    data[at : at + len(packed)] = packed
    return bytes(data)


def tiff_entries(data, order, offset=None):
    """Where each entry of the first directory, and of those that it points to, starts."""
    offset = offset or struct.unpack_from(order + "I", data, 4)[0]
    for index in range(struct.unpack_from(order + "H", data, offset)[0]):
        yield (at := offset + 2 + 12 * index)
        tag, _, _, value = struct.unpack_from(order + "HHII", data, at)
        if tag in (330, 34665, 34853):
            yield from tiff_entries(data, order, value)


def tiff(rng, data):
    """Some tags get another name, type, count, place or value."""
    order = "<" if data[:2] == b"II" else ">"
    entries = list(tiff_entries(data, order))
    for at in rng.sample(entries, rng.choice([1, 1, 2, 3])):
        entry = list(struct.unpack_from(order + "HHII", data, at))
        size = TIFF_SIZES.get(entry[1], 1) * entry[2]
        part = rng.randrange(8)
        if part >= 4:
            start = at + 8 if size <= 4 else min(entry[3], len(data))
            data = fields(rng, data, start, min(start + size, len(data)), order)
            continue
        choices = [RARE_TAGS, range(19), [*WORDS, entry[2] + 1], [*WORDS, *entries]][part]
        entry[part] = rng.choice(choices)
        data = data[:at] + struct.pack(order + "HHII", *entry) + data[at + 12 :]
    return noise(rng, data) if rng.random() < 0.1 else data


def tree(rng, root):
    """Nested dicts and lists, in which some values are replaced, removed or added."""
    root = {"": copy.deepcopy(root)}
    for _ in range(rng.choice([1, 1, 2, 3])):
        holder, key = root, ""
        while isinstance(node := holder[key], dict | list) and node and rng.random() < 0.9:
            holder, key = node, rng.choice([*node] if isinstance(node, dict) else range(len(node)))
        value, action = copy.deepcopy(rng.choice(VALUES)), rng.random()
        if action < 0.1 and holder is not root:
            del holder[key]
        elif action < 0.2 and isinstance(node, dict):
            node[rng.choice(["", "a", "psnr/a", "version"])] = value
        elif action < 0.3:
            holder[key] = rng.choice([[node], [node, node], str(node)])
        else:
            holder[key] = value
    return root[""]


def pickled(rng, data):
    """Some of a pickle's instructions are replaced, moved or removed, or get another argument."""
    codes = list(pickletools.genops(data))
    starts = [start for _, _, start in codes] + [len(data)]
    steps = [data[start:end] for start, end in pairwise(starts)]
    for index in rng.sample(range(len(steps)), rng.choice([1, 1, 2, 3])):
        action = rng.random()
        if codes[index][0].name in ("BININT", "BININT1", "BINFLOAT", "BINUNICODE") or action < 0.2:
            steps[index] = pickle.dumps(rng.choice(VALUES), 2)[2:-1]
        elif action < 0.6:
            steps[index] = rng.choice([b"", steps[index] * 2, rng.choice(steps)])
        else:
            steps[index] = rng.choice([noise, fields])(rng, steps[index])
    return b"".join(steps)
