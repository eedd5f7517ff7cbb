package org.pocketburst.core.merge;

import static org.pocketburst.core.common.Numbers.max;
import static org.pocketburst.core.common.Numbers.mean;
import static org.pocketburst.core.common.Numbers.min;
import static org.pocketburst.core.common.Numbers.quantile;
import static org.pocketburst.core.common.Numbers.square;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Variances against levels. Noise is the line along their lower edge, above which lies texture. */
final class NoiseCloud {
  /** Candidates for read / shot, which is the signal at which the two kinds of noise are equal. */
  private static final double LEAST_CROSSOVER = 3e-4, USUAL_CROSSOVER = 0.005;

  /** Of the points: those that bound the read noise. */
  private static final double DARK_SHARE = 0.05;

  private static final int CROSSOVERS = 13, PER_DECADE = 4, MIN_POINTS = 8;
  private final List<double[]> all = new ArrayList<>(), unclipped = new ArrayList<>();
  private final double scatter;

  /** `scatter` is the standard deviation of log(variance) where there is only noise. */
  NoiseCloud(double scatter) {
    this.scatter = scatter;
  }

  void add(double[] plane, double variance) {
    if (variance <= 0 || max(plane) >= 1) return;
    double level = mean(plane), deviation = Math.sqrt(variance);
    double[] point = {Math.max(level, 0), variance};
    all.add(point);
    if (level > 1.5 * deviation || min(plane) < -deviation) unclipped.add(point);
  }

  /** Shot and read variance, or null without points. */
  double[] fit() {
    List<double[]> points = unclipped.size() >= MIN_POINTS ? unclipped : all;
    double[] ratios = new double[points.size()], best = null;
    double bestScore = Double.NEGATIVE_INFINITY;
    for (int k = 0; k < CROSSOVERS && ratios.length > 0; k++) {
      double crossover = LEAST_CROSSOVER * Math.pow(10, (double) k / PER_DECADE);
      for (int i = 0; i < ratios.length; i++) {
        ratios[i] = Math.log(points.get(i)[1] / (points.get(i)[0] + crossover));
      }
      double line = quantile(ratios, 0.2), support = 0;
      for (int round = 0; round < 4; round++) {
        double total = support = 0;
        for (double ratio : ratios) {
          double near = Math.exp(-0.5 * square((ratio - line) / scatter)) + 1e-12;
          support += near;
          total += near * ratio;
        }
        line = total / support;
      }
      double score = Math.log(support) - 0.004 * square(Math.log(crossover / USUAL_CROSSOVER));
      if (score <= bestScore) continue;
      bestScore = score;
      best = new double[] {Math.exp(line), Math.exp(line) * crossover};
    }
    if (best != null) best[1] = Math.min(best[1], mostRead(points, best[0]));
    return best;
  }

  /** Texture in the mid-tones can outvote the shadows, but the line may not pass above those. */
  private static double mostRead(List<double[]> points, double shot) {
    double[] values = new double[points.size()];
    for (int i = 0; i < values.length; i++) values[i] = points.get(i)[0];
    double dark = quantile(values, DARK_SHARE);
    int count = 0;
    for (double[] point : points) {
      if (point[0] <= dark) values[count++] = point[1] - shot * point[0];
    }
    return Math.max(quantile(Arrays.copyOf(values, count), 0.25), shot * LEAST_CROSSOVER);
  }
}
