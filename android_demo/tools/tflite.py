"""Makes TFLite's library for Android load on x86-64 Linux, so that tests can run its adapter."""

import struct
import zipfile
from pathlib import Path

from android_demo.tools.install import libraries
from android_demo.tools.shell import PROJECT, run

NAME = "libtensorflowlite_jni.so"
DYNAMIC_SEGMENT, NEEDED, STRINGS, IGNORED = 2, 1, 5, 21
VERSIONS = {0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF}


def port_to_linux(folder: Path) -> None:
    """Writes it without its need of Android's libraries, and a liblog.so in place of those."""
    with zipfile.ZipFile(libraries() / "tensorflow-lite.aar") as archive:
        elf = bytearray(archive.read(f"jni/x86_64/{NAME}").replace(b"\0sysconf\0", b"\0SYSCONF\0"))
    start, size, count = struct.unpack_from("<32xQ14xHH", elf)
    segments = (struct.unpack_from("<I4xQ16xQ", elf, start + n * size) for n in range(count))
    _, first, length = next(segment for segment in segments if segment[0] == DYNAMIC_SEGMENT)
    entries = {
        place: struct.unpack_from("<qQ", elf, place) for place in range(first, first + length, 16)
    }
    log = elf.index(b"liblog.so") - dict(entries.values())[STRINGS]
    for place, (tag, value) in entries.items():
        if tag in VERSIONS or (tag == NEEDED and value != log):
            struct.pack_into("<qQ", elf, place, IGNORED, 0)
    (folder / NAME).write_bytes(elf)
    source = PROJECT / "app" / "src" / "check" / "bionic.c"
    run("gcc", "-shared", "-fPIC", source, "-Wl,--no-as-needed", "-lm", "-o", folder / "liblog.so")
