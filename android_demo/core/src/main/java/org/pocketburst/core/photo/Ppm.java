package org.pocketburst.core.photo;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** The exact pixels, in 8 or 16 bits. */
final class Ppm implements Format {
  private final int width, height, bits;

  Ppm(int width, int height, int bits) {
    this.bits = bits;
    this.width = width;
    this.height = height;
  }

  @Override
  public byte[] head() {
    String head = "P6\n" + width + " " + height + "\n" + ((1 << bits) - 1) + "\n";
    return head.getBytes(StandardCharsets.US_ASCII);
  }

  @Override
  public byte[] strip(int index, byte[] rgb, int rows) {
    if (bits == 8) return Arrays.copyOf(rgb, 3 * width * rows);
    ByteBuffer codes = ByteBuffer.wrap(rgb, 0, 6 * width * rows).order(ByteOrder.nativeOrder());
    ByteBuffer bigEndian = ByteBuffer.allocate(codes.remaining());
    bigEndian.asCharBuffer().put(codes.asCharBuffer());
    return bigEndian.array();
  }

  @Override
  public byte[] tail() {
    return new byte[0];
  }
}
