"""Importing the package changes nothing that the importing program could notice."""

import json
import os
import subprocess
import sys

# What the libraries do as they load is theirs, so they are loaded before the first look.
SCRIPT = """
import gc, importlib, json, locale, logging, os, pkgutil, random, signal, sys, threading, warnings
import av, cv2, imagecodecs, matplotlib.figure, numpy, pillow_heif, PIL.ImageFile, rawpy

def state():
    return {
        "environment": dict(os.environ),
        "folder": (os.getcwd(), os.listdir()),
        "import system": (sys.path, sys.meta_path),
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval(), gc.isenabled()),
        "hooks": (sys.excepthook, threading.excepthook, warnings.showwarning),
        "streams": (id(sys.stdout), id(sys.stderr)),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "threads": threading.active_count(),
        "locale": locale.setlocale(locale.LC_ALL),
        "logging": (logging.root.level, logging.root.handlers, logging.root.manager.disable),
        "warnings": warnings.filters,
        "random": (random.getstate(), numpy.random.get_state()[1].tolist()),
        "numpy": (numpy.geterr(), numpy.get_printoptions()),
        "subnormals": numpy.float32(2e-38) / 4,
        "opencv": (cv2.getNumThreads(), cv2.useOptimized()),
        "pillow": (PIL.Image.MAX_IMAGE_PIXELS, PIL.ImageFile.LOAD_TRUNCATED_IMAGES),
        "heif in pillow": "HEIF" in PIL.Image.OPEN,
        "matplotlib": dict.items(matplotlib.rcParams),
    }

def changes(action):
    before = {key: repr(value) for key, value in state().items()}
    variables = set(os.environ.items())
    action()
    changed = [key for key, value in state().items() if repr(value) != before[key]]
    return changed + [name for name, _ in variables ^ set(os.environ.items())]

def every_module():
    for module in pkgutil.walk_packages(sys.modules["pocketburst"].__path__, "pocketburst."):
        if not module.name.endswith("__main__") and not any(map(module.name.count, sys.argv[1:])):
            importlib.import_module(module.name)

print(json.dumps([changes(lambda: importlib.import_module("pocketburst")), changes(every_module)]))
"""
OTHER_EXTRAS = ["executorch", "tflite", "coreml", "gpu", "qnn", "perceptual"]


def test_only_the_opt_out_from_onnx_runtimes_telemetry_is_left_behind(tmp_path):
    environment = {key: os.environ[key] for key in os.environ.keys() - {"ORT_DISABLE_TELEMETRY"}}
    command = [sys.executable, "-c", SCRIPT, *OTHER_EXTRAS]
    package, modules = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))
    assert package == []
    assert modules == ["environment", "ORT_DISABLE_TELEMETRY"]
