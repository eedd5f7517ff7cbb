package org.pocketburst.core.align;

import static org.pocketburst.core.align.Flow.PANEL_BLOCKS;

import java.util.Arrays;
import org.pocketburst.core.burst.Plane;
import org.pocketburst.core.graphs.Bundle;
import org.pocketburst.core.graphs.Graph;
import org.pocketburst.core.graphs.Tensor;

/** One thread's use of `align_coarse` or `align_fine`. */
final class PanelAligner implements AutoCloseable {
  /** Pixels across a patch, patches across a panel, and frames in one call. */
  static final int PATCH = 16, PANEL = 8, GROUP = 7;

  private final Graph graph;
  private final Tensor reference, windows, inside, whole, rest, result;
  private final int side;
  private final char[] counts;
  private final float[] light, shown = new float[2 * PATCH];
  private final float[] motion = new float[2 * PANEL_BLOCKS * PANEL_BLOCKS];

  PanelAligner(Bundle bundle, String name) {
    graph = new Graph(bundle, name);
    reference = graph.input("reference");
    windows = graph.input("windows");
    inside = graph.input("inside");
    whole = graph.input("whole");
    rest = graph.input("rest");
    result = graph.output("flow");
    side = (int) reference.shape[1];
    counts = new char[side * side];
    light = new float[side * side];
  }

  /**
   * The (8, 8, frames, 2) motion predicted for patches, to the (16, 16, frames, 2) `flow` of
   * blocks, for the group of frames that starts at `first`.
   */
  void refine(
      Pyramid[] pyramids,
      double[] exposures,
      int level,
      int column,
      int row,
      int first,
      float[] predicted,
      float[] flow) {
    int frames = pyramids.length;
    Plane size = pyramids[0].levels.get(level);
    for (int patch = 0; patch < PANEL * PANEL; patch++) {
      int x = (column * PANEL + patch % PANEL) * PATCH, y = (row * PANEL + patch / PANEL) * PATCH;
      boolean present = x < size.width && y < size.height;
      reference.put(patch * light.length, cut(present ? pyramids[0] : null, level, x, y, 1));
      for (int i = 0; i < GROUP; i++) {
        int frame = first + i, at = patch * GROUP + i;
        boolean used = frame < frames;
        float dx = used ? predicted[2 * (patch * frames + frame)] : 0;
        float dy = used ? predicted[2 * (patch * frames + frame) + 1] : 0;
        int across = (int) Math.rint(dx), down = (int) Math.rint(dy);
        whole.put(2 * at, across, down);
        rest.put(2 * at, dx - across, dy - down);
        for (int k = 0; k < PATCH; k++) {
          shown[k] = isClear(x + k, size.width) && isClear(x + k + across, size.width) ? 1 : 0;
          shown[PATCH + k] =
              isClear(y + k, size.height) && isClear(y + k + down, size.height) ? 1 : 0;
        }
        inside.put(at * shown.length, shown);
        Pyramid pyramid = used && present ? pyramids[frame] : null;
        double exposure = used ? exposures[frame] : 1;
        windows.put(at * light.length, cut(pyramid, level, x + across, y + down, exposure));
      }
    }
    graph.run().close();
    for (int frame = first; frame < Math.min(first + GROUP, frames); frame++) {
      result.get((frame - first) * motion.length, motion, motion.length);
      for (int i = 0; i < motion.length; i++)
        flow[2 * (i / 2 * frames + frame) + i % 2] = motion[i];
    }
  }

  /** A pixel next to the edge has read mirrored ones through the blur. */
  private static boolean isClear(int place, int size) {
    return place >= 1 && place < size - 1;
  }

  /** The light of a patch with its margin; zeros without a pyramid. */
  private float[] cut(Pyramid pyramid, int level, int x, int y, double exposure) {
    if (pyramid == null) {
      Arrays.fill(light, 0);
    } else {
      int margin = (side - PATCH) / 2;
      pyramid.levels.get(level).cut(x - margin, y - margin, side, side, counts);
      pyramid.light(counts, exposure, light);
    }
    return light;
  }

  @Override
  public void close() {
    graph.close();
  }
}
