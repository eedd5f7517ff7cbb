"""The formats of a bundle. Each has `graphs/NAME_backend.py`, and a converter `NAME_format.py`."""

FORMATS = ("onnx", "executorch", "tflite", "coreml")
PRECISIONS = ("float", "fp16", "int8")
# Accelerators with a backend of their own, on which export can verify -> the format of each.
TARGETS = {"qnn": "onnx", "gpu": "tflite"}
# What a format's graphs can be compiled for ahead of time, other than the CPU.
DELEGATES = {"executorch": ("vulkan", "coreml"), "onnx": ("qnn",)}
