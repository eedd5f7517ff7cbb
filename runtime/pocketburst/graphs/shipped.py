"""The models in the package. Each has a checkpoint and an int8 ONNX bundle."""

from pathlib import Path

SHIPPED = Path(__file__).parent.parent / "shipped"
DEFAULT = "shipped"
BUNDLES = {DEFAULT: SHIPPED / "onnx-int8", "fast": SHIPPED / "fast", "best": SHIPPED / "best"}
CHECKPOINTS = {
    name: SHIPPED / f"{'base' if name == DEFAULT else name}.safetensors" for name in BUNDLES
}
