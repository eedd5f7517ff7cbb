package org.pocketburst.core.burst;

import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.CharBuffer;
import java.nio.channels.FileChannel;
import org.pocketburst.core.common.Rect;
import org.pocketburst.core.common.Refusal;

/**
 * Where a frame's pixels lie, in a buffer or in a file, until the C host copies them. Eight frames
 * of 12 MP would fill a phone's Java heap, and on Android so would direct buffers.
 */
public final class Mosaic {
  /** As in `pocketburst_format`. */
  private static final int RAW16 = 0, RAW10 = 1, YUV420 = 2;

  public final int width, height;
  private final ByteBuffer data;
  private final File file;
  private final int stride, bits, left, top;
  private int format = RAW16, chromaStride, chromaStep;
  private ByteBuffer blue, red;

  /**
   * @param data from its position on, rows of `stride` bytes: 16-bit words in its byte order, or
   *     fewer bits packed from the highest down
   * @param active the part that sees light
   */
  public Mosaic(ByteBuffer data, int stride, int bits, Rect active) {
    this(data, null, stride, bits, active);
  }

  /** If `data` maps a whole file, naming that keeps its pages out of this process's memory. */
  public Mosaic(ByteBuffer data, File file, int stride, int bits, Rect active) {
    width = active.width;
    height = active.height;
    Refusal.unless(active.fits(Integer.MAX_VALUE, Integer.MAX_VALUE), "it has no active area");
    require(data, stride, active.y + height, (bits * ((long) active.x + width) + 7) / 8);
    this.data = data.duplicate().order(data.order());
    this.file = file;
    this.stride = stride;
    this.bits = bits;
    left = active.x;
    top = active.y;
  }

  /** MIPI's packing, in which five bytes hold four pixels, in a direct buffer. */
  public static Mosaic raw10(ByteBuffer data, int stride, Rect active) {
    Mosaic mosaic = new Mosaic(data, stride, 10, active);
    require(data, stride, active.y + active.height, ((long) active.x + active.width + 3) / 4 * 5);
    Refusal.unless(data.isDirect(), "RAW10 must be in a direct buffer");
    mosaic.format = RAW10;
    return mosaic;
  }

  /**
   * Full-range BT.601, as Camera2's YUV_420_888 is, in direct buffers.
   *
   * @param chromaStep bytes from one sample of `blue` or `red` to the next
   */
  public static Mosaic yuv(
      int width,
      int height,
      ByteBuffer luma,
      int stride,
      ByteBuffer blue,
      ByteBuffer red,
      int chromaStride,
      int chromaStep) {
    Mosaic mosaic = new Mosaic(luma, stride, 8, new Rect(0, 0, width, height));
    Refusal.unless(
        luma.isDirect() && blue.isDirect() && red.isDirect(), "YUV must be in direct buffers");
    for (ByteBuffer plane : new ByteBuffer[] {blue, red}) {
      require(plane, chromaStride, (height + 1) / 2, (width - 1) / 2 * (long) chromaStep + 1);
    }
    mosaic.format = YUV420;
    mosaic.blue = blue.slice();
    mosaic.red = red.slice();
    mosaic.chromaStride = chromaStride;
    mosaic.chromaStep = chromaStep;
    return mosaic;
  }

  /** A camera's last row may have no padding. */
  private static void require(ByteBuffer plane, int stride, int rows, long rowBytes) {
    boolean fits = rowBytes <= stride && (long) stride * (rows - 1) + rowBytes <= plane.remaining();
    Refusal.unless(fits, "damaged or truncated");
  }

  /** For the C host: the format, the stride, the left edge, and the chroma's stride and step. */
  public int[] layout() {
    return new int[] {format, stride, left, chromaStride, chromaStep};
  }

  /**
   * For the C host: three direct buffers from the top row on. All are null if it needs `copyTo`.
   */
  public ByteBuffer[] planes() {
    boolean isPlain = bits == 16 && file == null && data.order() == ByteOrder.nativeOrder();
    if (format == RAW16 && !(isPlain && data.isDirect())) return new ByteBuffer[3];
    ByteBuffer rows = data.duplicate();
    rows.position(data.position() + top * stride);
    return new ByteBuffer[] {rows.slice(), blue, red};
  }

  /**
   * Copies a camera's 16-bit buffer, less the padding of its rows, to a nameless mapped file in
   * `folder`. The file's space is freed when the result is collected.
   */
  public static ByteBuffer spool(ByteBuffer image, int width, int height, int stride, File folder)
      throws IOException {
    File file = File.createTempFile("frame", ".raw", folder);
    try (RandomAccessFile access = new RandomAccessFile(file, "rw")) {
      FileChannel channel = access.getChannel();
      ByteBuffer source = image.duplicate();
      int rows = stride == 2 * width ? height : 1;
      for (int y = 0; y < height; y += rows) {
        source.limit(y * stride + rows * 2 * width).position(y * stride);
        while (source.hasRemaining()) channel.write(source);
      }
      return channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size()).order(image.order());
    } finally {
      file.delete();
    }
  }

  /** Writes the counts row by row. `char` is Java's unsigned 16-bit type. */
  public void copyTo(CharBuffer out) {
    Refusal.unless(format == RAW16, "only the C host unpacks RAW10 and YUV");
    ByteBuffer source = data.duplicate();
    ByteBuffer bytes = ByteBuffer.allocate((bits * (left + width) + 7) / 8).order(data.order());
    char[] counts = new char[width];
    try (RandomAccessFile access = file == null ? null : new RandomAccessFile(file, "r")) {
      for (int row = 0; row < height; row++) {
        source.position(data.position() + (top + row) * stride);
        if (access != null) access.seek(source.position());
        if (access == null) source.get(bytes.array());
        else access.readFully(bytes.array());
        unpack(bytes, counts);
        out.put(counts);
      }
    } catch (IOException error) {
      throw new Refusal("%s: can no longer be read", file);
    }
  }

  private void unpack(ByteBuffer row, char[] counts) {
    if (bits == 16) {
      CharBuffer words = row.asCharBuffer();
      words.position(left);
      words.get(counts);
      return;
    }
    int place = left * bits / 8, word = 0;
    for (int i = 0, held = -(left * bits % 8); i < counts.length; i++) {
      for (; held < bits; held += 8) word = word << 8 | row.get(place++) & 255;
      held -= bits;
      counts[i] = (char) (word >> held & (1 << bits) - 1);
    }
  }
}
