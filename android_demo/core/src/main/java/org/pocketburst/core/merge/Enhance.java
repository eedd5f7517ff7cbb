package org.pocketburst.core.merge;

import static org.pocketburst.core.graphs.Bundle.BLOCK;

import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.pocketburst.core.burst.Frame;
import org.pocketburst.core.burst.Reference;
import org.pocketburst.core.common.Rect;
import org.pocketburst.core.common.Refusal;
import org.pocketburst.core.common.Workers;
import org.pocketburst.core.graphs.Bundle;
import org.pocketburst.core.photo.Canvas;
import org.pocketburst.core.photo.SingleFrame;

/** A burst to a photo. */
public final class Enhance {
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

  /** Checks the burst and the options, and chooses the reference. */
  public Enhance(List<Frame> burst, Options options) {
    options.check();
    Frame.checkBurst(burst);
    this.options = options;
    workers = new Workers(options.threads());
    int first = options.reference == null ? Reference.sharpest(burst, workers) : options.reference;
    Refusal.unless(
        first >= 0 && first < burst.size(),
        "reference must be from 0 to %d, got %d",
        burst.size() - 1,
        first);
    List<Frame> ordered = new ArrayList<>(burst);
    reference = ordered.remove(first);
    ordered.add(0, reference);
    frames = Reference.withoutCopies(ordered);
    region = options.region(reference);
  }

  /** Writes what a plain converter makes of the reference alone, at scale 1. */
  public void writeSingleFrame(File file) throws IOException {
    Canvas.write(
        file, reference, region, 1, canvas -> SingleFrame.draw(reference, region, canvas, workers));
  }

  /** Writes the merged photo, whole or not at all, as a .jpg or .ppm file. */
  public void write(File file, Bundle bundle, Progress progress) throws IOException {
    try {
      Canvas.write(
          file, reference, region, options.scale, canvas -> draw(canvas, bundle, progress));
    } finally {
      bundle.release();
    }
  }

  private void draw(Canvas canvas, Bundle bundle, Progress progress) {
    Sampler sampler = new Sampler(bundle, options);
    int[] columns =
        starts(region.x - AlignedBurst.originX(reference), region.width, bundle, sampler);
    int[] rows = starts(region.y - AlignedBurst.originY(reference), region.height, bundle, sampler);
    int side = (bundle.tile + 2 * bundle.halo) / BLOCK, tiles = columns.length * rows.length;
    List<Rect> areas = new ArrayList<>(Noise.probes(reference));
    areas.add(
        new Rect(
            columns[0],
            rows[0],
            columns[columns.length - 1] + side - columns[0],
            rows[rows.length - 1] + side - rows[0]));
    AlignedBurst burst = new AlignedBurst(frames, areas, bundle, workers);
    // Alignment's graphs and pyramids take 150 MB, which the tiles need.
    bundle.release();
    Runtime.getRuntime().gc();
    long time = System.nanoTime();
    Noise noise = new Noise(burst);
    workers.lap("prepare", time);

    Renderer[] renderers = new Renderer[workers.threads];
    Renderer.Turns turns = new Renderer.Turns(workers.threads, options.scale);
    AtomicInteger done = new AtomicInteger();
    try {
      workers.each(
          tiles,
          (i, slot) -> {
            if (renderers[slot] == null) {
              renderers[slot] = new Renderer(burst, noise, sampler, bundle, options, workers);
            }
            renderers[slot].render(
                columns[i % columns.length], rows[i / columns.length], canvas, turns);
            progress.report(done.incrementAndGet(), tiles);
          });
    } finally {
      for (Renderer renderer : renderers) if (renderer != null) renderer.close();
    }
  }

  /** The first block of each window, for tiles that cover a run of pixels from cell 0's corner. */
  private static int[] starts(int first, int length, Bundle bundle, Sampler sampler) {
    int inset = bundle.halo + sampler.margin, step = bundle.tile - 2 * sampler.margin;
    int start = Math.floorDiv(first / 2 - inset, BLOCK);
    int[] blocks = new int[((first + length - 1) / 2 - inset - start * BLOCK) / step + 1];
    for (int i = 0; i < blocks.length; i++) blocks[i] = start + i * step / BLOCK;
    return blocks;
  }
}
