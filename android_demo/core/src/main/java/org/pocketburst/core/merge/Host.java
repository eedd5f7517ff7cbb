package org.pocketburst.core.merge;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CancellationException;
import org.pocketburst.core.burst.Frame;
import org.pocketburst.core.burst.Mosaic;
import org.pocketburst.core.common.Rect;
import org.pocketburst.core.common.Refusal;
import org.pocketburst.core.common.Workers;
import org.pocketburst.core.graphs.Graph;
import org.pocketburst.core.graphs.Tensor;
import org.pocketburst.core.photo.Tiles;

/**
 * A burst in the C host of runtime/native. Its jni.c holds the native methods, and finds the
 * callbacks by their names. Whatever a callback throws ends the call, which throws it again.
 */
final class Host implements AutoCloseable {
  private static final int NO_MEMORY = 2, CANCELLED = 3;

  static {
    System.loadLibrary("pocketburst");
  }

  private final Workers workers;

  /** The tensors of each thread's next call of the network. */
  private final List<List<Tensor>> inputs = new ArrayList<>(), outputs = new ArrayList<>();

  private long handle;
  private Mosaic mosaic;
  private Graph graph;
  private Tiles canvas;
  private Enhance.Progress progress;

  Host(int keep, Workers workers) {
    this.workers = workers;
    for (int i = 0; i < workers.threads; i++) {
      inputs.add(new ArrayList<>());
      outputs.add(new ArrayList<>());
    }
    handle = create(workers.threads);
    if (handle == 0) throw new OutOfMemoryError();
    check(keep(handle, keep));
  }

  void add(Frame frame) {
    FloatBuffer values = FloatBuffer.allocate(27);
    for (double black : frame.black) values.put((float) black);
    values.put((float) frame.white).put((float) frame.exposure());
    for (int i = 0; i < 6; i++) values.put(frame.noise == null ? 0 : (float) frame.noise[i]);
    for (double neutral : frame.neutral) values.put((float) neutral);
    values.put(frame.cameraToSrgb.floats()).put((float) frame.baselineExposure);
    values.put((float) frame.exposureBias).put(frame.isManual ? 1 : 0);
    mosaic = frame.mosaic;
    int pattern = Frame.PATTERNS.indexOf(frame.pattern);
    int columns = frame.shadingColumns, rows = frame.shadingRows;
    Refusal.unless(
        frame.shading == null || frame.shading.length == 3L * columns * rows,
        "a frame's shading does not have its columns and rows");
    int[] sizes = {mosaic.width, mosaic.height, pattern, frame.isQuad ? 1 : 0, columns, rows};
    check(addFrame(open(), sizes, values.array(), frame.shading, mosaic.layout(), mosaic.planes()));
  }

  int sharpest() {
    int[] index = new int[1];
    check(sharpest(open(), index));
    return index[0];
  }

  void preview(int reference, Rect region, Options options, Tiles canvas) {
    this.canvas = canvas;
    progress = (done, tiles) -> {};
    check(preview(open(), view(reference, region, Options.Color.SRGB, options)));
  }

  /** `steps` and `corrects` stand for the options, which may be unset. */
  void render(
      int reference,
      Rect region,
      Graph graph,
      int steps,
      boolean corrects,
      Options options,
      Tiles canvas,
      Enhance.Progress progress) {
    this.graph = graph;
    this.canvas = canvas;
    this.progress = progress;
    Graph.Traits of = graph.traits;
    int flexible = of.flexible ? 1 : 0, seed = (int) options.seed, fix = corrects ? 1 : 0;
    int[] sizes = {
      of.version, of.scale, of.tile, of.halo, flexible, of.grid, of.coarseBlurs, steps, seed, fix
    };
    int[] view = view(reference, region, options.color, options);
    float strength = (float) options.strength;
    check(render(open(), view, sizes, strength, of.rejection, of.types, of.scales, of.zeroPoints));
  }

  private static int[] view(int reference, Rect area, Options.Color color, Options options) {
    int look = options.look.ordinal(), stops = Float.floatToIntBits((float) options.exposure);
    return new int[] {
      reference, area.x, area.y, area.width, area.height, color.ordinal(), look, stops
    };
  }

  private long open() {
    Refusal.unless(handle != 0, "the burst has been closed");
    return handle;
  }

  synchronized void cancel() {
    if (handle != 0) cancel(handle);
  }

  private void check(int status) {
    if (status == CANCELLED) throw new CancellationException();
    if (status == NO_MEMORY) throw new OutOfMemoryError(message(handle));
    if (status != 0) throw new Refusal("%s", message(handle));
  }

  @Override
  public synchronized void close() {
    destroy(handle);
    handle = 0;
  }

  /** Android 7 has no Cleaner. */
  @Override
  protected void finalize() {
    close();
  }

  private void fill(ByteBuffer counts) {
    mosaic.copyTo(counts.order(ByteOrder.nativeOrder()).asCharBuffer());
  }

  private void spread(int count, long work, long job) {
    workers.spread(count, thread -> work(handle, work, job, thread));
  }

  private void stage(int thread, String name) {
    workers.enter(thread, name);
  }

  private void bind(
      int thread, String name, boolean isOutput, ByteBuffer data, int type, long[] shape) {
    Tensor tensor = new Tensor(name, data, Tensor.Type.values()[type], shape);
    (isOutput ? outputs : inputs).get(thread).add(tensor);
  }

  private void run(int thread) {
    try {
      graph.run(inputs.get(thread), outputs.get(thread));
    } finally {
      inputs.get(thread).clear();
      outputs.get(thread).clear();
    }
  }

  private void take(
      int thread,
      int x,
      int y,
      int width,
      int height,
      ByteBuffer rgb,
      int stride,
      int done,
      int all) {
    stage(thread, "encode");
    canvas.paste(new Rect(x, y, width, height), rgb.order(ByteOrder.nativeOrder()), stride);
    progress.report(done, all);
  }

  private native long create(int threads);

  private native void work(long handle, long work, long job, int thread);

  private native int keep(long handle, int frames);

  private native void cancel(long handle);

  private native int addFrame(
      long handle, int[] sizes, float[] values, float[] shading, int[] layout, ByteBuffer[] planes);

  private native int sharpest(long handle, int[] index);

  private native int preview(long handle, int[] view);

  private native int render(
      long handle,
      int[] view,
      int[] sizes,
      float strength,
      float[] rejection,
      int[] types,
      float[] scales,
      int[] zeroPoints);

  private native String message(long handle);

  private native void destroy(long handle);
}
