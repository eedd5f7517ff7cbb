package org.pocketburst.android;

import java.io.File;
import java.io.IOException;
import java.util.List;
import org.pocketburst.core.files.Streams;
import org.pocketburst.core.graphs.Engine;
import org.pocketburst.core.graphs.Tensor;
import org.pytorch.executorch.EValue;
import org.pytorch.executorch.Module;

/**
 * ExecuTorch, for an app that copies this file. It loads from files, so it needs a cache folder.
 */
public final class ExecuTorchEngine implements Engine {
  private final File cache;

  public ExecuTorchEngine(File cache) {
    this.cache = cache;
  }

  @Override
  public String format() {
    return "executorch";
  }

  @Override
  public String name() {
    return "executorch";
  }

  @Override
  public Network load(byte[] model) throws IOException {
    File file = File.createTempFile("network", ".pte", cache);
    Streams.write(file, out -> out.write(model));
    Module module = Module.load(file.getPath());
    return new Network() {
      /** The results lie in the module's own memory, until its next call. */
      @Override
      public synchronized void run(List<Tensor> inputs, List<Tensor> outputs) {
        EValue[] given = new EValue[inputs.size()];
        for (int i = 0; i < given.length; i++) given[i] = wrap(inputs.get(i));
        EValue[] results = module.forward(given);
        for (int i = 0; i < outputs.size(); i++) {
          Tensor output = outputs.get(i);
          org.pytorch.executorch.Tensor result = results[i].toTensor();
          if (output.type == Tensor.Type.INT8) output.data.put(result.getDataAsByteArray());
          else output.data.asFloatBuffer().put(result.getDataAsFloatArray());
        }
      }

      @Override
      public void close() {
        module.destroy();
        file.delete();
      }
    };
  }

  private static EValue wrap(Tensor tensor) {
    return EValue.from(
        tensor.type == Tensor.Type.INT8
            ? org.pytorch.executorch.Tensor.fromBlob(tensor.data, tensor.shape)
            : org.pytorch.executorch.Tensor.fromBlob(tensor.data.asFloatBuffer(), tensor.shape));
  }
}
