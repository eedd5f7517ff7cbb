package org.pocketburst.core.align;

import static org.pocketburst.core.align.Flow.PANEL_BLOCKS;
import static org.pocketburst.core.align.PanelAligner.GROUP;
import static org.pocketburst.core.align.PanelAligner.PANEL;
import static org.pocketburst.core.align.PanelAligner.PATCH;

import java.util.ArrayList;
import java.util.List;
import org.pocketburst.core.burst.Frame;
import org.pocketburst.core.burst.Grid;
import org.pocketburst.core.burst.Plane;
import org.pocketburst.core.common.Rect;
import org.pocketburst.core.common.Workers;
import org.pocketburst.core.graphs.Bundle;

/**
 * Measures motion from the first frame to the others, coarse to fine, and their exposure. A panel
 * depends only on the one above it, so a crop needs only the panels under it.
 */
public final class Aligner implements AutoCloseable {
  /** Levels that fit one panel start furthest from the answer, so they repeat, */
  private static final int TOP_ROUNDS = 3;

  /** until no patch moves by more pixels than this: at level 0, and at those that only guide it. */
  private static final double SETTLED = 0.1, NEAR_ENOUGH = 0.5;

  /** The lowest levels hold nearly all panels, so they search only where the motion is torn: */
  private static final int LOW_LEVELS = 2;

  /** where it bends by more than this many pixels from patch to patch. */
  private static final double TORN = 2;

  /** Light in each frame relative to the first, and smooth gains less 1 on top of that. */
  public final double[] exposures;

  public final Grid[] excess;

  private final List<Frame> frames;
  private final Bundle bundle;
  private final Workers workers;
  private final Pyramid[] pyramids;
  private final Flow[] flows;
  private final PanelAligner[][] aligners;

  /** The finest level that fits one panel. */
  private int overview;

  public Aligner(List<Frame> frames, Plane[] mosaics, Bundle bundle, Workers workers) {
    this.frames = frames;
    this.bundle = bundle;
    this.workers = workers;
    int count = frames.size();
    exposures = new double[count];
    excess = new Grid[count];
    pyramids = new Pyramid[count];
    aligners = new PanelAligner[workers.threads][2];
    workers.each("align", count, (i, slot) -> pyramids[i] = new Pyramid(frames.get(i), mosaics[i]));
    flows = new Flow[pyramids[0].levels.size()];
    for (int level = 0; level < flows.length; level++) {
      flows[level] = new Flow(pyramids[0].levels.get(level), count);
      if (Math.max(flows[level].width, flows[level].height) > PANEL * PATCH) overview++;
    }
  }

  /** Fills in `exposures` and `excess`, and aligns some areas, which are given in blocks. */
  public Flow measure(List<Rect> areas) {
    int count = frames.size(), top = flows.length - 1;
    double[] stated = Exposure.stated(frames);
    for (int i = 0; i < count; i++) {
      exposures[i] =
          Exposure.settle(
              stated[i], pyramids[0].light(top), pyramids[i].light(top), Exposure.ROUGH);
    }
    for (int level = top; level >= overview; level--) alignLevel(level, areas);
    Grid first = overview(0);
    workers.each(
        "align",
        count,
        (i, slot) -> {
          Grid view = overview(i);
          exposures[i] = Exposure.settle(stated[i], first, view, Exposure.FINE);
          excess[i] = Exposure.excess(first, view, exposures[i]);
        });
    for (int level = overview - 1; level >= 0; level--) alignLevel(level, areas);
    return flows[0];
  }

  private Grid overview(int frame) {
    Grid light = pyramids[frame].light(overview);
    return Exposure.aligned(light, flows[overview], frame, frames.get(0), 2 << overview);
  }

  private void alignLevel(int level, List<Rect> areas) {
    Flow finest = flows[0], flow = flows[level];
    List<int[]> wanted = new ArrayList<>();
    int step = PANEL_BLOCKS << level;
    for (int row = 0; row < flow.panels.length; row++) {
      for (int column = 0; column < flow.panels[0].length; column++) {
        for (Rect area : areas) {
          if (column >= finest.column(area.x) / step
              && row >= finest.row(area.y) / step
              && column <= finest.column(area.x + area.width - 1) / step
              && row <= finest.row(area.y + area.height - 1) / step) {
            wanted.add(new int[] {column, row});
            break;
          }
        }
      }
    }
    workers.each(
        "align",
        wanted.size(),
        (i, slot) -> {
          int column = wanted.get(i)[0], row = wanted.get(i)[1];
          flow.panels[row][column] = alignPanel(level, column, row, slot);
        });
  }

  private float[] alignPanel(int level, int column, int row, int slot) {
    int count = frames.size(), pairs = 2 * count;
    float[] predicted = new float[PANEL * PANEL * pairs], block = new float[pairs];
    for (int patch = 0; level + 1 < flows.length && patch < PANEL * PANEL; patch++) {
      int x = column % 2 * PANEL + patch % PANEL, y = row % 2 * PANEL + patch / PANEL;
      float[] parent = flows[level + 1].panels[row / 2][column / 2];
      System.arraycopy(parent, (y * PANEL_BLOCKS + x) * pairs, block, 0, pairs);
      for (int i = 0; i < pairs; i++) predicted[patch * pairs + i] = 2 * block[i];
    }
    float[] flow = new float[PANEL_BLOCKS * PANEL_BLOCKS * pairs];
    for (int first = 1; first < count; first += GROUP) {
      int from = 2 * first, to = 2 * Math.min(first + GROUP, count);
      boolean search =
          level + 1 == flows.length || level >= LOW_LEVELS || isTorn(predicted, from, to);
      for (int round = 1; ; round++) {
        int kind = search ? 1 : 0;
        if (aligners[slot][kind] == null) {
          aligners[slot][kind] = new PanelAligner(bundle, search ? "align_coarse" : "align_fine");
        }
        aligners[slot][kind].refine(
            pyramids, exposures, level, column, row, first, predicted, flow);
        if (level < overview || round == TOP_ROUNDS) break;
        double moved = predictAgain(flows[level], flow, predicted, from, to);
        if (moved <= (level > 0 ? NEAR_ENOUGH : SETTLED)) break;
        search = moved > TORN; // A round after a short move needs no search.
      }
    }
    return flow;
  }

  /** Of each patch's motion, the values `from` to `to` are those of one group of frames. */
  private boolean isTorn(float[] motion, int from, int to) {
    int pairs = 2 * frames.size();
    for (int patch = 0; patch < PANEL * PANEL; patch++) {
      for (int step : new int[] {1, PANEL}) {
        if (patch / step % PANEL + 2 >= PANEL) continue;
        for (int i = patch * pairs + from; i < patch * pairs + to; i++) {
          float bend = motion[i] - 2 * motion[i + step * pairs] + motion[i + 2 * step * pairs];
          if (Math.abs(bend) > TORN) return true;
        }
      }
    }
    return false;
  }

  /** Gives each patch the mean of its blocks, and returns the largest change within the level. */
  private double predictAgain(Flow level, float[] flow, float[] predicted, int from, int to) {
    int pairs = 2 * frames.size();
    double moved = 0;
    for (int patch = 0; patch < PANEL * PANEL; patch++) {
      int x = patch % PANEL, y = patch / PANEL;
      boolean present = x * PATCH < level.width && y * PATCH < level.height;
      for (int i = from; i < to; i++) {
        int above = 2 * (y * PANEL_BLOCKS + x) * pairs + i, below = above + PANEL_BLOCKS * pairs;
        float mean = (flow[above] + flow[above + pairs] + flow[below] + flow[below + pairs]) / 4;
        if (present) moved = Math.max(moved, Math.abs(mean - predicted[patch * pairs + i]));
        predicted[patch * pairs + i] = mean;
      }
    }
    return moved;
  }

  @Override
  public void close() {
    for (PanelAligner[] pair : aligners) {
      for (PanelAligner aligner : pair) if (aligner != null) aligner.close();
    }
  }
}
