package org.pocketburst.core.burst;

import static org.pocketburst.core.common.Numbers.dot;

/** A 3x3 matrix. */
public final class Matrix {
  private final double[] values;

  /** Row by row. */
  public Matrix(double... values) {
    this.values = values;
  }

  public static Matrix diagonal(double... d) {
    return new Matrix(d[0], 0, 0, 0, d[1], 0, 0, 0, d[2]);
  }

  public Matrix times(Matrix other) {
    double[] product = new double[9];
    for (int i = 0; i < 9; i++) {
      for (int k = 0; k < 3; k++) product[i] += at(i / 3, k) * other.at(k, i % 3);
    }
    return new Matrix(product);
  }

  public double[] apply(double... v) {
    double[] product = new double[3];
    for (int i = 0; i < 9; i++) product[i / 3] += values[i] * v[i % 3];
    return product;
  }

  public Matrix inverse() {
    double[] inverse = new double[9];
    for (int i = 0; i < 9; i++) {
      int row = i % 3 + 1, column = i / 3 + 1;
      inverse[i] =
          at(row, column) * at(row + 1, column + 1) - at(row, column + 1) * at(row + 1, column);
    }
    double determinant = values[0] * inverse[0] + values[1] * inverse[3] + values[2] * inverse[6];
    for (int i = 0; i < 9; i++) inverse[i] /= determinant;
    return new Matrix(inverse);
  }

  /** Whether its condition number is under about a thousand. */
  public boolean isInvertible() {
    double[] inverse = inverse().values;
    return dot(values, values) * dot(inverse, inverse) < 1e6;
  }

  /** With its rows scaled so that they have these sums. */
  public Matrix summingTo(double... sums) {
    return diagonal(sums).times(diagonal(apply(1, 1, 1)).inverse()).times(this);
  }

  /** `share` of this and the rest of the other. */
  public Matrix blend(Matrix other, double share) {
    double[] blend = new double[9];
    for (int i = 0; i < 9; i++) blend[i] = share * values[i] + (1 - share) * other.values[i];
    return new Matrix(blend);
  }

  public float[] floats() {
    float[] floats = new float[9];
    for (int i = 0; i < 9; i++) floats[i] = (float) values[i];
    return floats;
  }

  private double at(int row, int column) {
    return values[row % 3 * 3 + column % 3];
  }
}
