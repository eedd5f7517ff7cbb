"""The Core ML package inside an ExecuTorch program that was lowered to Core ML."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pocketburst.graphs.quiet import quiet


@contextmanager
def embedded_package(program: Path) -> Iterator[Path]:
    """Unpacks it into a temporary folder. Export lowers graphs whole, so there is one."""
    with TemporaryDirectory() as folder:
        with quiet():
            from executorch.backends.apple.coreml import executorchcoreml
            from executorch.exir._serialize._program import deserialize_pte_binary

            (packed,) = deserialize_pte_binary(program.read_bytes()).program.backend_delegate_data
            if not executorchcoreml.unflatten_directory_contents(packed.data, folder):
                raise RuntimeError("it holds no Core ML package")
        yield Path(folder, "lowered_module", "model.mlpackage")
