package org.pocketburst.core.burst;

import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.channels.FileChannel;
import org.pocketburst.core.common.Rect;
import org.pocketburst.core.common.Refusal;

/**
 * Where a sensor's counts lie, in a buffer or in a file, until the C host copies them. Eight frames
 * of 12 MP would fill a phone's Java heap, and on Android so would direct buffers.
 */
public final class Mosaic {
  public final int width, height;
  private final ByteBuffer data;
  private final File file;
  private final int stride, bits, left, top;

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
    Refusal.unless((long) stride * (active.y + height) <= data.remaining(), "damaged or truncated");
    this.data = data.duplicate().order(data.order());
    this.file = file;
    this.stride = stride;
    this.bits = bits;
    left = active.x;
    top = active.y;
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
    ByteBuffer source = data.duplicate(), bytes = ByteBuffer.allocate(stride).order(data.order());
    char[] counts = new char[width];
    source.position(data.position() + top * stride);
    try (RandomAccessFile access = file == null ? null : new RandomAccessFile(file, "r")) {
      if (access != null) access.seek(source.position());
      for (int row = 0; row < height; row++) {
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
