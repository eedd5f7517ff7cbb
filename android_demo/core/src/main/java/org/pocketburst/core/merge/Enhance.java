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

/**
 * A burst to a photo. It holds a copy of the frames, outside the heap, until `write` or `close`.
 */
public final class Enhance implements AutoCloseable {
  /** Called on any of the threads. Whatever it throws ends the merge. */
  public interface Progress {
    void report(int done, int tiles);
  }

  public final Workers workers;

  /** The frame whose view the photo shows, and the sensor pixels of that view. */
  public final Frame reference;

  public final Rect region;

  private final List<Frame> frames;
  private final Options options;
  private final int first;
  private Host host;

  /** Checks the burst and the options, and chooses the reference. */
  public Enhance(List<Frame> burst, Options options) {
    options.check();
    Frame.checkBurst(burst);
    Integer wanted = options.reference;
    Refusal.unless(
        wanted == null || wanted >= 0 && wanted < burst.size(),
        "reference must be from 0 to %d, got %d",
        burst.size() - 1,
        wanted);
    this.options = options;
    frames = new ArrayList<>(burst);
    workers = new Workers(options.threads());
    try {
      first = wanted == null ? host().sharpest() : wanted;
      reference = frames.get(first);
      region = options.region(reference);
    } catch (RuntimeException | Error error) {
      close();
      throw error;
    }
  }

  /** Writes what a plain converter makes of the reference alone, at scale 1. */
  public synchronized void writeSingleFrame(File file) throws IOException {
    Canvas.Painter painter = canvas -> host().preview(first, region, options, canvas);
    Canvas.write(file, reference, region.width, region.height, painter);
  }

  /** Writes the merged photo, whole or not at all, as a .jpg or .ppm file. */
  public synchronized void write(File file, Bundle bundle, Progress progress) throws IOException {
    try {
      int width = region.width * options.scale, height = region.height * options.scale;
      Canvas.write(file, reference, width, height, canvas -> draw(canvas, bundle, progress));
    } finally {
      close();
    }
  }

  private void draw(Canvas canvas, Bundle bundle, Progress progress) {
    int steps = options.steps(bundle);
    workers.enter(0, "load");
    try (Graph graph = bundle.load(options.scale, steps > 0)) {
      host().render(first, region, graph, steps, options, canvas, progress);
    }
  }

  private Host host() {
    if (host == null) host = new Host(frames, workers);
    return host;
  }

  /** Frees the copy of the frames. Writing another photo makes it anew. */
  @Override
  public synchronized void close() {
    if (host != null) host.close();
    host = null;
  }
}
