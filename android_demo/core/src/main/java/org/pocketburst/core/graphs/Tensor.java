package org.pocketburst.core.graphs;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** A network's input or output, in the C host's memory. It is valid for one run. */
public final class Tensor {
  /** In the order of `pocketburst_type`. */
  public enum Type {
    FLOAT32,
    UINT8,
    INT8
  }

  public final String name;

  /** Direct, contiguous, and in the processor's byte order. */
  public final ByteBuffer data;

  public final Type type;
  public final long[] shape;

  public Tensor(String name, ByteBuffer data, Type type, long[] shape) {
    this.name = name;
    this.data = data.order(ByteOrder.nativeOrder());
    this.type = type;
    this.shape = shape;
  }
}
