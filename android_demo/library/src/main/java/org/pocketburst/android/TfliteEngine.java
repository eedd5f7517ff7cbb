package org.pocketburst.android;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.pocketburst.core.graphs.Engine;
import org.pocketburst.core.graphs.Tensor;
import org.tensorflow.lite.Interpreter;
import org.tensorflow.lite.TensorFlowLite;
import org.tensorflow.lite.gpu.GpuDelegate;

/**
 * TensorFlow Lite or LiteRT 1. A GPU that cannot be used is an error, and never becomes the CPU.
 */
public final class TfliteEngine implements Engine {
  private final boolean onGpu;

  private TfliteEngine(boolean onGpu) {
    this.onGpu = onGpu;
  }

  public static Engine cpu() {
    return new TfliteEngine(false);
  }

  /** It computes in fp16, which the networks bear. */
  public static Engine gpu() {
    return new TfliteEngine(true);
  }

  @Override
  public String format() {
    return "tflite";
  }

  @Override
  public String name() {
    return "tflite " + TensorFlowLite.runtimeVersion() + (onGpu ? " on the GPU" : "");
  }

  @Override
  public Network load(byte[] model) throws Exception {
    ByteBuffer direct = ByteBuffer.allocateDirect(model.length).order(ByteOrder.nativeOrder());
    direct.put(model).rewind();
    return onGpu ? new OnGpu(direct) : new OnCpu(direct);
  }

  private static void invoke(Interpreter interpreter, List<Tensor> inputs, List<Tensor> outputs) {
    Object[] given = new Object[inputs.size()];
    Map<Integer, Object> wanted = new HashMap<>();
    for (int i = 0; i < given.length; i++) given[i] = inputs.get(i).data;
    for (int i = 0; i < outputs.size(); i++) wanted.put(i, outputs.get(i).data);
    interpreter.runForMultipleInputsOutputs(given, wanted);
  }

  /** An interpreter serves one call at a time, so there is one for each busy thread. */
  private static final class OnCpu implements Network {
    private final ByteBuffer model;
    private final Queue<Interpreter> idle = new ConcurrentLinkedQueue<>();

    OnCpu(ByteBuffer model) {
      this.model = model;
      idle.add(start());
    }

    private Interpreter start() {
      return new Interpreter(model, new Interpreter.Options().setNumThreads(1));
    }

    @Override
    public void run(List<Tensor> inputs, List<Tensor> outputs) {
      Interpreter interpreter = idle.poll();
      if (interpreter == null) interpreter = start();
      try {
        invoke(interpreter, inputs, outputs);
      } finally {
        idle.add(interpreter);
      }
    }

    @Override
    public void close() {
      for (Interpreter interpreter : idle) interpreter.close();
    }
  }

  /** The delegate has to be made, run and closed on one thread. The others merge meanwhile. */
  private static final class OnGpu implements Network {
    private final ExecutorService thread = Executors.newSingleThreadExecutor();
    private GpuDelegate delegate;
    private Interpreter interpreter;

    OnGpu(ByteBuffer model) throws Exception {
      try {
        await(
            () -> {
              delegate = new GpuDelegate();
              interpreter = new Interpreter(model, new Interpreter.Options().addDelegate(delegate));
            });
      } finally {
        if (interpreter == null) close();
      }
    }

    @Override
    public void run(List<Tensor> inputs, List<Tensor> outputs) throws Exception {
      await(() -> invoke(interpreter, inputs, outputs));
    }

    @Override
    public void close() throws Exception {
      try {
        await(
            () -> {
              if (interpreter != null) interpreter.close();
              if (delegate != null) delegate.close();
            });
      } finally {
        thread.shutdown();
      }
    }

    /** An interrupt does not end the wait, since the tensors would be freed under the GPU. */
    private void await(Runnable task) throws Exception {
      Future<?> result = thread.submit(task);
      boolean isInterrupted = false;
      try {
        while (true) {
          try {
            result.get();
            return;
          } catch (InterruptedException later) {
            isInterrupted = true;
          }
        }
      } catch (ExecutionException error) {
        throw new Exception("on the GPU: " + error.getCause().getMessage(), error.getCause());
      } finally {
        if (isInterrupted) Thread.currentThread().interrupt();
      }
    }
  }
}
