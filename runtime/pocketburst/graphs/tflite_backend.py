"""Runs graphs on LiteRT. The accelerator is XNNPACK, or the library of another delegate."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter, load_delegate

from pocketburst.errors import PocketburstError
from pocketburst.graphs.backend import Array, Backend, Build, Graph, Runtime, pooled, split_options
from pocketburst.graphs.contract import Ports


class TfliteBackend(Backend):
    def __init__(self, accelerator: str | None, build: Build) -> None:
        name, self.settings = split_options(accelerator or "cpu")
        self.library = None if name.lower() in ("cpu", "xnnpack") else name
        if self.library is None and self.settings:
            raise PocketburstError("LiteRT's own XNNPACK delegate takes no options")
        if self.library and not Path(name).is_file():
            raise PocketburstError(
                f"{name}: no such file; TFLite's accelerator is cpu, gpu or a delegate's library"
            )
        self.runtime = Runtime(
            "ai-edge-litert", version("ai-edge-litert"), self.library or "XNNPACK"
        )

    def _start(self, model: bytes) -> Graph:
        if self.library is None:
            interpreter = Interpreter(model_content=model, num_threads=1)
        else:
            delegate = load_delegate(str(Path(self.library).absolute()), self.settings)
            interpreter = Interpreter(model_content=model, experimental_delegates=[delegate])
            # XNNPACK comes next, and would hide that this one took nothing.
            if all(op["op_name"] != "DELEGATE" for op in interpreter._get_ops_details()):
                raise RuntimeError(f"{self.library} takes none of its operators")
        interpreter.allocate_tensors()
        sources = [tensor["index"] for tensor in interpreter.get_input_details()]
        results = [tensor["index"] for tensor in interpreter.get_output_details()]

        def run(*inputs: Array) -> Sequence[Array]:
            for index, array in zip(sources, inputs, strict=True):
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in results]

        return run

    def load(self, path: Path, ports: Ports) -> Graph:
        model = path.read_bytes()
        return pooled(lambda: self._start(model))


BACKEND = TfliteBackend
