package org.pocketburst.core.merge;

import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.pocketburst.core.burst.Frame;
import org.pocketburst.core.common.Rect;
import org.pocketburst.core.common.Refusal;
import org.pocketburst.core.common.Workers;
import org.pocketburst.core.graphs.Bundle;
import org.pocketburst.core.graphs.Graph;
import org.pocketburst.core.photo.Canvas;
import org.pocketburst.core.photo.Tiles;

/**
 * A burst to a photo. It copies and analyses each frame as it arrives, outside the heap. Its
 * methods wait for each other, except `cancel`.
 */
public final class Enhance implements AutoCloseable {
  /** Called on any of the threads. Whatever it throws ends the merge. */
  public interface Progress {
    void report(int done, int tiles);
  }

  public final Workers workers;
  public final Options options;

  private final List<Frame> frames = new ArrayList<>();
  private final int keep;
  private final Host host;
  private boolean closesItself;

  /** A ring of the latest `keep` frames, which holds its memory until `close`. */
  public Enhance(int keep, Options options) {
    options.check();
    this.keep = keep;
    this.options = options;
    workers = new Workers(options.threads());
    host = new Host(keep, workers);
  }

  /** A whole burst for one photo: `write` closes it. */
  public Enhance(List<Frame> burst, Options options) {
    this(Frame.MAX_FRAMES, options);
    closesItself = true;
    try {
      Frame.checkBurst(burst);
      for (Frame frame : burst) add(frame);
      region();
    } catch (RuntimeException | Error error) {
      close();
      throw error;
    }
  }

  /** Drops the oldest frame if the ring is full. The frame's pixels may be freed at once. */
  public synchronized void add(Frame frame) {
    host.add(frame);
    frames.add(frame);
    if (frames.size() > keep) frames.remove(0);
  }

  /** The frames that it holds. */
  public synchronized int count() {
    return frames.size();
  }

  /** The frame whose view the photo shows. */
  public synchronized Frame reference() {
    return frames.get(first());
  }

  /** The sensor pixels of that view. */
  public Rect region() {
    return options.region(reference());
  }

  /** Writes a quick preview: what a plain converter makes of the reference alone, at scale 1. */
  public synchronized void writeSingleFrame(File file) throws IOException {
    Rect region = region();
    Canvas.Painter painter = canvas -> host.preview(first(), region, options, canvas);
    Canvas.write(file, reference(), region.width, region.height, 8, painter);
  }

  /** Writes the merged photo, whole or not at all, as a .jpg or, in any color, a .ppm file. */
  public synchronized void write(File file, Bundle bundle, Progress progress) throws IOException {
    try {
      options.check();
      Rect region = region();
      int width = region.width * options.scale, height = region.height * options.scale;
      Canvas.Painter painter = canvas -> render(canvas, bundle, progress);
      Canvas.write(file, reference(), width, height, options.color.bits, painter);
    } finally {
      if (closesItself) close();
    }
  }

  /** Hands over the merged photo's pixels in place of a file. It is `region` times the scale. */
  public synchronized void render(Tiles tiles, Bundle bundle, Progress progress) {
    options.check();
    int steps = options.steps(bundle);
    boolean isQuad = reference().isQuad; // It is merged in squares of 2x2 pixels.
    Refusal.unless(!isQuad || options.scale <= 2, "Quad Bayer frames take scale 1 or 2");
    workers.enter(0, "load");
    try (Graph graph = bundle.load(isQuad ? 2 * options.scale : options.scale, steps > 0)) {
      boolean corrects = options.correct != null ? options.correct : bundle.hasRefiner;
      host.render(first(), region(), graph, steps, corrects, options, tiles, progress);
    }
  }

  /**
   * From any thread: the call that is under way, or else the next, throws CancellationException.
   */
  public void cancel() {
    host.cancel();
  }

  private int first() {
    Integer wanted = options.reference;
    if (wanted == null) return host.sharpest();
    int last = frames.size() - 1;
    Refusal.unless(
        wanted >= 0 && wanted <= last, "reference must be from 0 to %d, got %d", last, wanted);
    return wanted;
  }

  /** Frees the copies of the frames. */
  @Override
  public synchronized void close() {
    host.close();
  }
}
