package org.pocketburst.core.common;

/** Arithmetic that Java lacks. */
public final class Numbers {
  private Numbers() {}

  public static int clamp(int value, int low, int high) {
    return Math.max(low, Math.min(value, high));
  }

  public static double clamp(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
  }

  public static double sum(double[] values) {
    double sum = 0;
    for (double value : values) sum += value;
    return sum;
  }

  public static double min(double[] values) {
    double least = Double.POSITIVE_INFINITY;
    for (double value : values) least = Math.min(least, value);
    return least;
  }

  public static double max(double[] values) {
    double most = Double.NEGATIVE_INFINITY;
    for (double value : values) most = Math.max(most, value);
    return most;
  }

  public static double dot(double[] a, double[] b) {
    double sum = 0;
    for (int i = 0; i < a.length; i++) sum += a[i] * b[i];
    return sum;
  }
}
