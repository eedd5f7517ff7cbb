package org.pocketburst.core.graphs;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.pocketburst.core.common.Refusal;

/** One network in ONNX Runtime, which reads and writes the C host's memory without a copy. */
public final class Graph implements AutoCloseable {
  /** What the manifest says of a graph. `pocketburst_network` explains the fields. */
  public static final class Traits {
    public int version, scale, tile, halo, grid, coarseBlurs;
    public boolean flexible;
    public float[] rejection;

    /** For each port. */
    public final int[] types, zeroPoints;

    public final float[] scales;

    Traits(int ports) {
      types = new int[ports];
      zeroPoints = new int[ports];
      scales = new float[ports];
    }
  }

  /** A `pocketburst_tensor`. */
  public static final class Tensor {
    private final String name;
    private final boolean isOutput;
    private final ByteBuffer data;
    private final int type;
    private final long[] shape;

    public Tensor(String name, boolean isOutput, ByteBuffer data, int type, long[] shape) {
      this.name = name;
      this.isOutput = isOutput;
      this.data = data.order(ByteOrder.nativeOrder());
      this.type = type;
      this.shape = shape;
    }
  }

  private static final OnnxJavaType[] TYPES = {
    OnnxJavaType.FLOAT, OnnxJavaType.UINT8, OnnxJavaType.INT8
  };

  public final Traits traits;
  private final String name;

  /** It has to exist before any options do. */
  private final OrtEnvironment environment = OrtEnvironment.getEnvironment();

  private final OrtSession session;

  Graph(String name, byte[] model, Traits traits) {
    this.name = name;
    this.traits = traits;
    try (OrtSession.SessionOptions options = new OrtSession.SessionOptions()) {
      environment.setTelemetry(false);
      options.setIntraOpNumThreads(1); // The host runs one tile on each thread.
      options.setMemoryPatternOptimization(false); // Planned buffers take more memory.
      session = environment.createSession(model, options);
    } catch (OrtException error) {
      throw new Refusal("%s: the runtime cannot load it: %s", name, error.getMessage());
    }
  }

  /** Fills the outputs among the tensors. Several threads may call it at once. */
  public void run(List<Tensor> tensors) {
    Map<String, OnnxTensor> inputs = new HashMap<>(), outputs = new HashMap<>();
    try {
      for (Tensor tensor : tensors) {
        (tensor.isOutput ? outputs : inputs).put(tensor.name, wrap(tensor));
      }
      session.run(inputs, outputs).close();
    } catch (OrtException error) {
      String cause = error.getMessage().replaceAll("\\s+", " ");
      throw new Refusal("%s: the runtime cannot run it: %s", name, cause);
    } finally {
      for (OnnxTensor tensor : inputs.values()) tensor.close();
      for (OnnxTensor tensor : outputs.values()) tensor.close();
    }
  }

  private OnnxTensor wrap(Tensor tensor) throws OrtException {
    return TYPES[tensor.type] == OnnxJavaType.FLOAT
        ? OnnxTensor.createTensor(environment, tensor.data.asFloatBuffer(), tensor.shape)
        : OnnxTensor.createTensor(environment, tensor.data, tensor.shape, TYPES[tensor.type]);
  }

  /** Frees the network and its working memory. It may not be running. */
  @Override
  public void close() {
    try {
      session.close();
    } catch (OrtException error) {
      throw new IllegalStateException(error);
    }
  }
}
