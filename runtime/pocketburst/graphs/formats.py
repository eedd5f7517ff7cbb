"""The formats of a bundle. Each has `graphs/NAME_backend.py`, and a converter `NAME_format.py`."""

FORMATS = ("onnx", "executorch", "tflite", "coreml")
PRECISIONS = ("float", "fp16", "int8")
