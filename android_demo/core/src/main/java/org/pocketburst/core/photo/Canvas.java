package org.pocketburst.core.photo;

import static org.pocketburst.core.photo.Format.STRIP;

import java.io.File;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Locale;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.pocketburst.core.burst.Frame;
import org.pocketburst.core.common.Rect;
import org.pocketburst.core.common.Refusal;
import org.pocketburst.core.files.Streams;

/**
 * A photo that is never whole in memory. Threads paste tiles from the top down, and each strip of
 * rows goes to the file once it is full.
 */
public final class Canvas implements Tiles {
  /** Pastes every pixel once. */
  public interface Painter {
    void paint(Canvas canvas);
  }

  private final int width, height, pixelBytes;
  private final Format format;
  private final OutputStream out;
  private final byte[][] strips, encoded;
  private final int[] filled;
  private final Queue<Integer> full = new ConcurrentLinkedQueue<>();
  private final Queue<byte[]> spare = new ArrayDeque<>();
  private int written;

  private Canvas(int width, int height, int bits, Format format, OutputStream out) {
    pixelBytes = 3 * bits / 8;
    this.width = width;
    this.height = height;
    this.format = format;
    this.out = out;
    filled = new int[(height + STRIP - 1) / STRIP];
    strips = new byte[filled.length][];
    encoded = new byte[filled.length][];
  }

  /** Writes a photo of 8 or 16 bits with a frame's EXIF, in the format that its suffix names. */
  public static void write(File file, Frame frame, int width, int height, int bits, Painter painter)
      throws IOException {
    String name = file.getName().toLowerCase(Locale.ROOT);
    Refusal.unless(name.matches("(?s).*\\.(jpe?g|ppm)"), "%s: must end in .jpg or .ppm", file);
    boolean isPpm = name.endsWith(".ppm");
    Refusal.unless(isPpm || bits == 8, "%s: a photo of 16 bits must end in .ppm", file);
    Format format = isPpm ? new Ppm(width, height, bits) : new Jpeg(width, height, frame);
    Streams.write(
        file,
        out -> {
          out.write(format.head());
          Canvas canvas = new Canvas(width, height, bits, format, out);
          painter.paint(canvas);
          if (canvas.written < canvas.filled.length)
            throw new IllegalStateException("tiles are missing");
          out.write(format.tail());
        });
  }

  /** Also encodes the strips that are full, as every thread does before its next tile. */
  @Override
  public void paste(Rect place, ByteBuffer tile, int stride) {
    for (int row = place.y, bottom = place.y + place.height; row < bottom; ) {
      int index = row / STRIP, rows = Math.min((index + 1) * STRIP, bottom) - row;
      byte[] strip = strip(index);
      for (int end = row + rows; row < end; row++) {
        tile.position((row - place.y) * stride);
        tile.get(strip, pixelBytes * (row % STRIP * width + place.x), pixelBytes * place.width);
      }
      count(index, rows * place.width);
    }
    for (Integer index; (index = full.poll()) != null; ) {
      emit(index, format.strip(index, strip(index), rows(index)));
    }
  }

  private int rows(int index) {
    return Math.min(STRIP, height - index * STRIP);
  }

  private synchronized byte[] strip(int index) {
    if (strips[index] == null) {
      strips[index] = spare.isEmpty() ? new byte[pixelBytes * width * STRIP] : spare.remove();
    }
    return strips[index];
  }

  private synchronized void count(int index, int pixels) {
    filled[index] += pixels;
    if (filled[index] == width * rows(index)) full.add(index);
  }

  private synchronized void emit(int index, byte[] bytes) {
    spare.add(strips[index]);
    strips[index] = null;
    encoded[index] = bytes;
    try {
      for (; written < encoded.length && encoded[written] != null; encoded[written++] = null) {
        out.write(encoded[written]);
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
