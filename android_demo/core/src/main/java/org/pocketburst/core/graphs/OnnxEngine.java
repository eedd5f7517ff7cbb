package org.pocketburst.core.graphs;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** ONNX Runtime on the CPU. It reads and writes the C host's memory without a copy. */
public final class OnnxEngine implements Engine {
  @Override
  public String format() {
    return "onnx";
  }

  @Override
  public String name() {
    return "onnxruntime " + OrtEnvironment.getEnvironment().getVersion();
  }

  @Override
  public Network load(byte[] model) throws OrtException {
    OrtEnvironment environment = OrtEnvironment.getEnvironment(); // It must precede any options.
    environment.setTelemetry(false);
    OrtSession session;
    try (OrtSession.SessionOptions options = new OrtSession.SessionOptions()) {
      options.setIntraOpNumThreads(1); // The host runs one tile on each thread.
      options.setMemoryPatternOptimization(false); // Planned buffers take more memory.
      session = environment.createSession(model, options);
    }
    return new Network() {
      @Override
      public void run(List<Tensor> inputs, List<Tensor> outputs) throws OrtException {
        Map<String, OnnxTensor> given = new HashMap<>(), wanted = new HashMap<>();
        try {
          for (Tensor tensor : inputs) given.put(tensor.name, wrap(environment, tensor));
          for (Tensor tensor : outputs) wanted.put(tensor.name, wrap(environment, tensor));
          session.run(given, wanted).close();
        } finally {
          for (OnnxTensor tensor : given.values()) tensor.close();
          for (OnnxTensor tensor : wanted.values()) tensor.close();
        }
      }

      @Override
      public void close() throws OrtException {
        session.close();
      }
    };
  }

  private static OnnxTensor wrap(OrtEnvironment environment, Tensor tensor) throws OrtException {
    if (tensor.type == Tensor.Type.FLOAT32) {
      return OnnxTensor.createTensor(environment, tensor.data.asFloatBuffer(), tensor.shape);
    }
    OnnxJavaType type = tensor.type == Tensor.Type.INT8 ? OnnxJavaType.INT8 : OnnxJavaType.UINT8;
    return OnnxTensor.createTensor(environment, tensor.data, tensor.shape, type);
  }
}
