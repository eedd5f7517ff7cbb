package org.pocketburst.core.files;

import static org.pocketburst.core.common.Numbers.clamp;

import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import org.pocketburst.core.burst.Calibration;
import org.pocketburst.core.burst.Frame;
import org.pocketburst.core.burst.Mosaic;
import org.pocketburst.core.common.Rect;
import org.pocketburst.core.common.Refusal;

/**
 * Reads uncompressed Bayer and Quad Bayer DNGs, as DngCreator and the Python package write them.
 */
public final class Dng {
  private static final int WIDTH = 256,
      HEIGHT = 257,
      BITS = 258,
      COMPRESSION = 259,
      PHOTOMETRIC = 262,
      MAKE = 271,
      MODEL = 272,
      STRIP_OFFSETS = 273,
      ORIENTATION = 274,
      STRIP_BYTES = 279,
      SUB_DIRECTORIES = 330,
      CFA_PATTERN = 33422,
      SECONDS = 33434,
      F_NUMBER = 33437,
      EXIF = 34665,
      EXPOSURE_PROGRAM = 34850,
      ISO = 34855,
      DATE = 36867,
      EXPOSURE_BIAS = 37380,
      FOCAL_LENGTH = 37386,
      LINEARIZATION = 50712,
      BLACK = 50714,
      BLACK_COLUMNS = 50715,
      BLACK_ROWS = 50716,
      WHITE = 50717,
      CROP_ORIGIN = 50719,
      CROP_SIZE = 50720,
      COLOUR_MATRIX = 50721,
      CAMERA_CALIBRATION = 50723,
      ANALOG_BALANCE = 50727,
      NEUTRAL = 50728,
      BASELINE = 50730,
      ILLUMINANT = 50778,
      ACTIVE_AREA = 50829,
      FORWARD_MATRIX = 50964,
      OPCODES = 51009,
      NOISE = 51041;
  private static final int CFA = 32803, GAIN_MAP = 9, MAX_SIDE = 1 << 15;

  private Dng() {}

  /** The frames of a folder, in name order. */
  public static List<Frame> readBurst(File folder) throws IOException {
    File[] files =
        folder.listFiles(
            (in, name) -> !name.startsWith(".") && name.toLowerCase(Locale.ROOT).endsWith(".dng"));
    Refusal.unless(files != null, "%s: is not a folder that can be read", folder);
    Refusal.unless(
        files.length >= 1 && files.length <= Frame.MAX_FRAMES,
        "%s: a burst takes 1 to %d DNG files, got %d",
        folder,
        Frame.MAX_FRAMES,
        files.length);
    Arrays.sort(files);
    List<Frame> frames = new ArrayList<>();
    for (File file : files) {
      try (RandomAccessFile access = new RandomAccessFile(file, "r")) {
        ByteBuffer data = access.getChannel().map(FileChannel.MapMode.READ_ONLY, 0, file.length());
        frames.add(read(file, data));
      } catch (IndexOutOfBoundsException | BufferUnderflowException | IllegalArgumentException e) {
        throw new Refusal("%s: damaged or truncated", file);
      } catch (Refusal refusal) {
        throw new Refusal("%s: %s", file, refusal.getMessage());
      }
    }
    return frames;
  }

  private static Frame read(File path, ByteBuffer file) {
    file.order(file.get(0) == 'I' ? ByteOrder.LITTLE_ENDIAN : ByteOrder.BIG_ENDIAN);
    Refusal.unless(file.getShort(2) == 42, "not a DNG");
    int first = file.getInt(4), sensor = first;
    Tags main = new Tags(file, first);
    for (double child : main.numbers(SUB_DIRECTORIES)) {
      if (new Tags(file, (int) child).number(PHOTOMETRIC, 0) == CFA) sensor = (int) child;
    }
    Tags tags = new Tags(file, (int) main.number(EXIF, first), first, sensor);
    Refusal.unless(tags.number(PHOTOMETRIC, 0) == CFA, "not a Bayer mosaic");
    double[] colours = tags.numbers(CFA_PATTERN);
    boolean isQuad = colours.length == 16;
    StringBuilder pattern = new StringBuilder();
    for (double site : isQuad ? meansOfSquares(colours) : colours)
      pattern.append("RGB?".charAt(clamp((int) site, 0, 3)));
    for (int i = 0; isQuad && i < colours.length; i++)
      Refusal.unless(colours[i] == colours[i & 0b1010], "not a Bayer mosaic");
    double largest = Math.pow(2, tags.number(BITS, 0)) - 1;
    double white = Math.min(tags.number(WHITE, largest), largest);
    Frame frame =
        new Frame(mosaic(path, file, tags), pattern.toString(), black(tags, isQuad), white);
    frame.isQuad = isQuad;

    Calibration colour = new Calibration(tags.numbers(ANALOG_BALANCE));
    for (int i = 0; i < 2; i++) {
      colour.set(
          i,
          (int) tags.number(ILLUMINANT + i, 0),
          tags.numbers(COLOUR_MATRIX + i),
          tags.numbers(CAMERA_CALIBRATION + i),
          tags.numbers(FORWARD_MATRIX + i));
    }
    colour.apply(frame, tags.numbers(NEUTRAL));
    frame.setNoise(tags.numbers(NOISE));
    readShading(frame, tags.bytes(OPCODES));
    double[] origin = Arrays.copyOf(tags.numbers(CROP_ORIGIN), 2);
    double[] size = Arrays.copyOf(tags.numbers(CROP_SIZE), 2);
    Rect crop = new Rect((int) origin[0], (int) origin[1], (int) size[0], (int) size[1]);
    if (crop.fits(frame.mosaic.width, frame.mosaic.height)) frame.visible = crop;
    int orientation = (int) main.number(ORIENTATION, 1);
    frame.orientation = orientation >= 1 && orientation <= 8 ? orientation : 1;
    frame.baselineExposure = clamp(tags.number(BASELINE, 0), -16, 16);
    frame.exposureBias = tags.number(EXPOSURE_BIAS, 0);
    frame.isManual = tags.number(EXPOSURE_PROGRAM, 0) == 1;
    frame.seconds = tags.number(SECONDS, 0);
    frame.iso = tags.number(ISO, 0);
    frame.fNumber = tags.number(F_NUMBER, 0);
    frame.focalLength = tags.number(FOCAL_LENGTH, 0);
    frame.make = tags.text(MAKE);
    frame.model = tags.text(MODEL);
    frame.date = tags.text(DATE);
    return frame;
  }

  private static Mosaic mosaic(File path, ByteBuffer file, Tags tags) {
    int width = (int) tags.number(WIDTH, 0), height = (int) tags.number(HEIGHT, 0);
    int bits = (int) tags.number(BITS, 0);
    double[] offsets = tags.numbers(STRIP_OFFSETS), lengths = tags.numbers(STRIP_BYTES);
    boolean plain =
        tags.number(COMPRESSION, 1) == 1
            && bits >= 8
            && bits <= 16
            && offsets.length > 0
            && !tags.has(LINEARIZATION);
    for (int i = 1; i < offsets.length; i++) plain &= offsets[i] == offsets[i - 1] + lengths[i - 1];
    Refusal.unless(plain, "unsupported: only linear, uncompressed strips are read");
    Refusal.unless(Math.max(width, height) <= MAX_SIDE, "over %d pixels a side", MAX_SIDE);
    double[] area =
        tags.has(ACTIVE_AREA) ? tags.numbers(ACTIVE_AREA) : new double[] {0, 0, height, width};
    Rect active =
        new Rect(
            (int) area[1], (int) area[0], (int) (area[3] - area[1]), (int) (area[2] - area[0]));
    Refusal.unless(active.fits(width, height), "damaged: its active area is outside the image");
    ByteBuffer data = file.duplicate().order(file.order());
    data.position((int) offsets[0]);
    return new Mosaic(data, path, (width * bits + 7) / 8, bits, active);
  }

  /** Offsets for rows and columns are averaged for each site. */
  private static double[] black(Tags tags, boolean isQuad) {
    double[] levels = tags.has(BLACK) ? tags.numbers(BLACK) : new double[1], black = new double[4];
    if (isQuad && levels.length == 4) levels = new double[] {meanOfRuns(levels, 4, 0)};
    if (isQuad && levels.length == 16) levels = meansOfSquares(levels);
    Refusal.unless(levels.length == 1 || levels.length == 4, "unsupported black level pattern");
    int run = isQuad ? 2 : 1;
    for (int site = 0; site < 4; site++) {
      black[site] =
          levels[site % levels.length]
              + meanOfRuns(tags.numbers(BLACK_ROWS), run, site / 2)
              + meanOfRuns(tags.numbers(BLACK_COLUMNS), run, site % 2);
    }
    return black;
  }

  /** Of the even or the odd runs of so many values. */
  private static double meanOfRuns(double[] values, int run, int parity) {
    double sum = 0, count = 0;
    for (int i = 0; i < values.length; i++) {
      if (i / run % 2 != parity) continue;
      sum += values[i];
      count++;
    }
    return sum / Math.max(count, 1);
  }

  /** 4x4 values to 2x2. */
  private static double[] meansOfSquares(double[] values) {
    double[] means = new double[4];
    for (int i = 0; i < 16; i++) means[i / 8 * 2 + i % 4 / 2] += values[i] / 4;
    return means;
  }

  /** Android writes a GainMap for each Bayer site, all on one grid from corner to corner. */
  private static void readShading(Frame frame, ByteBuffer list) {
    float[] gains = null;
    int rows = 0, columns = 0;
    for (int left = list.hasRemaining() ? list.getInt() : 0; left > 0; left--) {
      int at = list.position() + 16;
      list.position(at + Math.max(list.getInt(at - 4), 0));
      if (list.getInt(at - 16) != GAIN_MAP) continue;
      int down = list.getInt(at + 32), across = list.getInt(at + 36);
      boolean usual =
          list.getInt(at + 24) == 2
              && list.getInt(at + 28) == 2
              && down > 0
              && across > 0
              && list.getInt(at - 4) == 76 + 4L * down * across
              && spans(list, at + 40, down)
              && spans(list, at + 48, across)
              && (gains == null || down == rows && across == columns);
      Refusal.unless(usual, "unsupported: its lens shading is not in Android's layout");
      if (gains == null) {
        rows = down;
        columns = across;
        gains = new float[4 * rows * columns];
        Arrays.fill(gains, 1);
      }
      int row = list.getInt(at) & 1, colour = frame.colour(2 * row + (list.getInt(at + 4) & 1));
      int channel = colour == 1 ? 1 + row : colour / 2 * 3;
      for (int i = 0; i < rows * columns; i++) {
        gains[4 * i + channel] *= list.getFloat(at + 76 + 4 * i);
      }
    }
    if (gains != null) frame.setShading(gains, columns, rows);
  }

  private static boolean spans(ByteBuffer list, int spacing, int points) {
    double length = list.getDouble(spacing) * (points - 1), origin = list.getDouble(spacing + 16);
    return points == 1 || origin == 0 && Math.abs(length - 1) < 1e-6;
  }
}
