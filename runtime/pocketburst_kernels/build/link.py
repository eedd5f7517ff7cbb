"""Compiles the C sources and links one platform's library, with the compiler in `ziglang`."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import halide
import ziglang

from pocketburst_kernels.build.glue import Variants, entry_points
from pocketburst_kernels.build.objects import halide_runtime
from pocketburst_kernels.build.paths import HERE, INCLUDE, NATIVE, WORK
from pocketburst_kernels.build.platforms import Platform

ZIG = Path(ziglang.__file__).parent
C_FLAGS = ["-std=c23", "-O2", "-g0", "-fPIC", "-Wall", "-Wextra", "-fno-stack-protector"]
ELF_EXPORTS = "{ global: pb_*; pocketburst_*; Java_*; JNI_*; local: *; };"

# All that the library may take from Android 7. The linker is given empty libraries with these
# names in place of the NDK's, and refuses any other.
ANDROID_IMPORTS = {
    "libc.so": """abort atoi calloc fclose fileno fopen free fwrite getauxval getenv malloc memcmp
        memcpy memmove memset pthread_cond_destroy pthread_cond_init pthread_cond_signal
        pthread_cond_wait pthread_create pthread_getspecific pthread_join pthread_key_create
        pthread_mutex_destroy pthread_mutex_init pthread_mutex_lock pthread_mutex_unlock
        pthread_setspecific realloc sched_yield snprintf strcmp strlen strstr sysconf vsnprintf
        write""",
    "libm.so": "atan2f cosf exp expf log logf pow powf sinf tanhf",
    "libdl.so": "dlerror dlopen dlsym",
    "liblog.so": "__android_log_print",
}

# The libraries hold some code from each of these.
LICENSES = {
    "Halide's runtime": Path(halide.__file__).parent / "share/doc/Halide/LICENSE.txt",
    "Zig's compiler runtime": ZIG / "LICENSE",
    "MinGW-w64's start-up code, on Windows": ZIG / "lib/libc/mingw/COPYING",
}


class BuildError(Exception):
    """The C compiler or the linker failed. The message is its output."""


def zig(folder: Path, *arguments: object) -> None:
    command = [str(each) for each in (ZIG / "zig", *arguments)]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise BuildError(result.stderr.strip())


def link(platform: Platform, kernels: Variants, host: Sequence[Path], library: Path) -> None:
    """Builds `library` from compiled kernels and the C files in `host`, and replaces it at once."""
    with TemporaryDirectory(dir=WORK) as folder:
        scratch = Path(folder)
        (scratch / "entry_points.c").write_text(entry_points(kernels))
        # Inputs are named without their folders, so that no path can reach the library.
        objects = {f"{each.symbol}.o": each.path for group in kernels.values() for each in group}
        objects["halide_runtime.o"] = halide_runtime(platform.runtime_target)
        for name, path in objects.items():
            shutil.copyfile(path, scratch / name)
        sources = [scratch / "entry_points.c", HERE / "support.c", *host]
        inputs = [*(_compile(platform, source, scratch) for source in sources), *objects]
        if platform.system == "ios":
            zig(scratch, "ar", "rcsD", "--format=darwin", library.name, *inputs)
        else:
            flags = _link_flags(platform, scratch)
            zig(scratch, "cc", "-shared", "-s", "-O2", *inputs, *flags, "-o", library.name)
        library.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(scratch / library.name, library)


def write_notice(folder: Path) -> None:
    parts = [f"==== {name} ====\n\n{path.read_text('utf-8')}" for name, path in LICENSES.items()]
    (folder / "NOTICE.txt").write_text("\n".join(parts), "utf-8")


def _compile(platform: Platform, source: Path, scratch: Path) -> str:
    """zig has no headers for Android or iOS, so musl's and macOS's stand in for them."""
    flags = [f"-I{folder}" for folder in (INCLUDE, HERE, NATIVE)]
    if platform.system == "android":
        flags.append("-D__ANDROID__")
        if platform.machine == "arm64":
            flags.append("-mcpu=generic+reserve_x18")
    elif platform.system == "ios":
        flags.append(f"-isystem{ZIG / 'lib/libc/include/any-darwin-any'}")
    name = f"{source.stem}.o"
    zig(scratch, "cc", "-target", platform.zig_target, *C_FLAGS, *flags, "-c", source, "-o", name)
    return name


def _link_flags(platform: Platform, scratch: Path) -> list[str]:
    name = platform.library.name
    if platform.system == "windows":
        return ["-target", platform.zig_target]
    if platform.system == "macos":
        return ["-target", platform.zig_target, f"-Wl,-dead_strip,-install_name,@rpath/{name}"]
    (scratch / "exports").write_text(ELF_EXPORTS)
    flags = [f"-Wl,--version-script=exports,--gc-sections,-z,defs,-soname,{name}"]
    if platform.system == "linux":
        return ["-target", platform.zig_target, *flags]
    pages = "-Wl,-z,max-page-size=16384,-z,common-page-size=16384"
    bare = ["-target", platform.zig_target, "-nostdlib"]
    for stub, symbols in ANDROID_IMPORTS.items():
        (scratch / "stub.c").write_text("".join(f"void {s}(void) {{}}\n" for s in symbols.split()))
        zig(
            scratch,
            "cc",
            *bare,
            "-O2",
            "-w",
            "-shared",
            f"-Wl,-soname,{stub}",
            "stub.c",
            "-o",
            stub,
        )
    return [*bare, *flags, pages, *(f"./{s}" for s in ANDROID_IMPORTS)]
