package org.pocketburst.core.burst;

import static org.pocketburst.core.common.Numbers.dot;
import static org.pocketburst.core.common.Numbers.max;
import static org.pocketburst.core.common.Numbers.mean;
import static org.pocketburst.core.common.Numbers.quantile;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.pocketburst.core.common.Workers;

/** Which frame the photo should show, and which add nothing to it. */
public final class Reference {
  private static final int PROBE_PIXELS = 150_000;

  /** A frame this much less like the others than usual is of another scene. */
  private static final double STRAY_CORRELATION = 0.3;

  /** A frame whose two greens are less alike shows nothing but noise. */
  private static final double BLANK_CORRELATION = 0.6;

  private Reference() {}

  /**
   * Index of the sharpest frame among those that show roughly what most of them show. Blank frames,
   * black or blown, count only if there are no others.
   */
  public static int sharpest(List<Frame> frames, Workers workers) {
    int count = frames.size(), best = -1;
    double[] sharpness = new double[count], twins = new double[count];
    double[][] views = new double[count][];
    workers.each(
        "prepare",
        count,
        (i, slot) -> {
          sharpness[i] = sharpness(frames.get(i));
          views[i] = thumbnail(frames.get(i), 0);
          twins[i] = dot(views[i], thumbnail(frames.get(i), 1));
        });
    List<Integer> voters = new ArrayList<>();
    for (int i = 0; i < count; i++) {
      if (twins[i] > BLANK_CORRELATION || max(twins) <= BLANK_CORRELATION) voters.add(i);
    }
    double[] likeness = new double[voters.size()], pairs = new double[voters.size()];
    for (int i = 0; i < pairs.length; i++) {
      double[] view = views[voters.get(i)];
      for (int j = 0; j < pairs.length; j++) pairs[j] = dot(view, views[voters.get(j)]);
      likeness[i] = quantile(pairs, 0.5);
    }
    double least = quantile(likeness, 0.5) - STRAY_CORRELATION;
    for (int i = 0; i < likeness.length; i++) {
      int frame = voters.get(i);
      if (likeness[i] >= least && (best < 0 || sharpness[frame] > sharpness[best])) best = frame;
    }
    return best;
  }

  /** Each mosaic once. A copy's noise is not its own, so the merge would take it for detail. */
  public static List<Frame> withoutCopies(List<Frame> frames) {
    List<Frame> kept = new ArrayList<>();
    for (Frame frame : frames) {
      boolean isCopy = false;
      for (Frame other : kept) isCopy = isCopy || equal(frame.mosaic, other.mosaic);
      if (!isCopy) kept.add(frame);
    }
    return kept;
  }

  private static boolean equal(Plane a, Plane b) {
    for (int y = 0; y < a.height; y++) {
      if (!Arrays.equals(a.cut(0, y, a.width, 1), b.cut(0, y, a.width, 1))) return false;
    }
    return true;
  }

  /** Each gradient is multiplied by its twin in the other green site, so that noise cancels. */
  private static double sharpness(Frame frame) {
    int width = frame.mosaic.width, height = frame.mosaic.height;
    int step = 2 * Math.max(1, width * height / (4 * PROBE_PIXELS));
    int first = frame.pattern.indexOf('G'), count = 0;
    char[] rows = new char[4 * width];
    long energy = 0, total = 0;
    for (int y = 0; y < height - 3; y += step) {
      frame.mosaic.cut(0, y, width, 4, rows);
      for (int x = 0; x < width - 3; x += 2, count++) {
        int a = x + first, b = width + x + 1 - first;
        energy += (long) (rows[a + 2] - rows[a]) * (rows[b + 2] - rows[b]);
        energy += (long) (rows[a + 2 * width] - rows[a]) * (rows[b + 2 * width] - rows[b]);
        total += rows[a];
      }
    }
    double level = Math.max((double) total / count - frame.black[first], 0) + 1e-3 * frame.span;
    return (double) energy / count / (level * level);
  }

  /** An 8x8 view through one of the greens, with zero mean and unit length. */
  private static double[] thumbnail(Frame frame, int site) {
    Plane mosaic = frame.mosaic;
    double[] view = new double[64];
    char[] line = new char[mosaic.width];
    int first = frame.pattern.indexOf('G') ^ site;
    for (int row = 0; row < 128; row++) {
      mosaic.cut(0, row * (mosaic.height / 2) / 128 * 2 + site, mosaic.width, 1, line);
      for (int column = 0; column < 128; column++) {
        view[row / 16 * 8 + column / 16] += line[column * (mosaic.width / 2) / 128 * 2 + first];
      }
    }
    double mean = mean(view);
    for (int i = 0; i < 64; i++) view[i] -= mean;
    double length = Math.sqrt(dot(view, view)) + 1e-9;
    for (int i = 0; i < 64; i++) view[i] /= length;
    return view;
  }
}
