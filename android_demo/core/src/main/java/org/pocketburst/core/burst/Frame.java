package org.pocketburst.core.burst;

import static org.pocketburst.core.common.Numbers.max;
import static org.pocketburst.core.common.Numbers.min;

import java.util.Arrays;
import java.util.List;
import org.pocketburst.core.common.Rect;
import org.pocketburst.core.common.Refusal;

/** One exposure with its calibration, from a DNG's tags or from a capture result. */
public final class Frame {
  /** In the order of Camera2's SENSOR_INFO_COLOR_FILTER_ARRANGEMENT. */
  public static final List<String> PATTERNS = Arrays.asList("RGGB", "GRBG", "GBRG", "BGGR");

  public static final int MAX_FRAMES = 32;
  private static final int MIN_SIDE = 16, MAX_GAIN = 256;

  public final Mosaic mosaic;

  /** Colours of the top-left 2x2 sites, row by row, and their counts at no light. */
  public final String pattern;

  public final double[] black;

  /** Whether each site is a square of 2x2 pixels, as in a Quad Bayer sensor at full size. */
  public boolean isQuad;

  /** The count at which the sensor clips. */
  public final double white;

  /** Camera RGB of a grey object. */
  public double[] neutral = {1, 1, 1};

  /** White-balanced camera RGB to linear sRGB. */
  public Matrix cameraToSrgb = Matrix.diagonal(1, 1, 1);

  /** Stops of gain that the camera asks for on display. */
  public double baselineExposure;

  /**
   * Stops from the camera's metering, by the photographer's choice. The frames of a bracket that are
   * nearest to 0 may lead, and if all are negative the natural look is that much darker.
   */
  public double exposureBias;

  /** Whether the photographer set the exposure, which the natural look then keeps. */
  public boolean isManual;

  /** Shot variance for R, G, B, then read variance, for light in [0, 1]; null to estimate it. */
  public double[] noise;

  /** Lens-shading gains as (rows, columns, RGB), from corner to corner, or null. */
  public float[] shading;

  public int shadingColumns, shadingRows;

  /** The part of the mosaic that the photo shows. */
  public Rect visible;

  /** As in EXIF. */
  public int orientation = 1;

  /** Each 0 or empty if unknown. */
  public double seconds, iso, fNumber, focalLength;

  public String make = "", model = "", date = "";

  public Frame(Mosaic mosaic, String pattern, double[] black, double white) {
    Refusal.unless(PATTERNS.contains(pattern), "not a Bayer mosaic");
    Refusal.unless(
        Math.min(mosaic.width, mosaic.height) >= MIN_SIDE, "under %d pixels a side", MIN_SIDE);
    Refusal.unless(white > Math.max(max(black), 0), "its white level is not above black");
    this.mosaic = mosaic;
    this.pattern = pattern;
    this.black = black;
    this.white = white;
    visible = new Rect(0, 0, mosaic.width, mosaic.height);
  }

  /** A picture from `Mosaic.yuv`, which needs no calibration. */
  public Frame(Mosaic picture) {
    this(picture, "RGGB", new double[4], 255);
  }

  /** 0, 1 or 2 for R, G or B at one of the four sites. */
  public int colour(int site) {
    return "RGB".indexOf(pattern.charAt(site));
  }

  /** Takes pairs of shot and read: one for all colours, or three. Senseless ones are ignored. */
  public void setNoise(double[] pairs) {
    if (pairs.length != 2 && pairs.length != 6 || !(min(pairs) >= 0 && max(pairs) < 1)) return;
    double[] levels = new double[6];
    for (int c = 0; c < 3; c++) {
      levels[c] = pairs[2 * c % pairs.length];
      levels[3 + c] = pairs[2 * c % pairs.length + 1];
      if (levels[c] + levels[3 + c] == 0) return;
    }
    noise = levels;
  }

  /** Takes a pair for each site, as Camera2 gives them. Like DngCreator, keeps the worse green. */
  public void setSiteNoise(double[] sites) {
    if (sites.length != 8) return;
    double[] pairs = new double[6];
    for (int site = 0; site < 4; site++) {
      int at = 2 * colour(site);
      if (sites[2 * site] >= pairs[at]) System.arraycopy(sites, 2 * site, pairs, at, 2);
    }
    setNoise(pairs);
  }

  /** Takes R, G, G, B for each point, row by row, as Camera2 does. Senseless maps are ignored. */
  public void setShading(float[] gains, int columns, int rows) {
    float[] colours = new float[3 * columns * rows];
    for (int i = 0; i < 4 * columns * rows; i++) {
      if (!(gains[i] >= 1f / MAX_GAIN && gains[i] <= MAX_GAIN)) return;
      int colour = (i % 4 + 1) / 2;
      colours[i / 4 * 3 + colour] += colour == 1 ? gains[i] / 2 : gains[i];
    }
    shading = colours;
    shadingColumns = columns;
    shadingRows = rows;
  }

  /** Relative light gathered, or 0 if unknown. */
  public double exposure() {
    double light = seconds * (iso > 0 ? iso : 100) / (fNumber > 0 ? fNumber * fNumber : 1);
    return light > 0 && light < Float.MAX_VALUE ? light : 0;
  }

  /** Refuses frames that cannot be merged. */
  public static void checkBurst(List<Frame> frames) {
    int count = frames.size();
    Refusal.unless(
        count >= 1 && count <= MAX_FRAMES,
        "a burst takes 1 to %d frames, got %d",
        MAX_FRAMES,
        count);
    String first = frames.get(0).traits();
    for (int i = 1; i < count; i++) {
      String own = frames.get(i).traits();
      Refusal.unless(own.equals(first), "frame %d is %s, but frame 0 is %s", i, own, first);
    }
  }

  private String traits() {
    return (mosaic.width + "x" + mosaic.height + " " + pattern + " " + make + " " + model).trim();
  }
}
