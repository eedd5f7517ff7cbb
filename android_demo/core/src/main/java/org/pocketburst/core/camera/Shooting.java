package org.pocketburst.core.camera;

import static org.pocketburst.core.common.Numbers.clamp;

import java.util.ArrayList;
import java.util.List;
import org.pocketburst.core.common.Rect;
import org.pocketburst.core.merge.Options;

/** What to shoot and how to merge it, given a phone's sensor. */
public final class Shooting {
  private static final long BURST_PIXELS = 135_000_000, PHOTO_PIXELS = 68_000_000;

  /** Bytes of memory above which a phone can run four threads at any scale. */
  private static final long AMPLE_MEMORY = 5_000_000_000L;

  /** A slower RAW stream would hold the preview under 20 frames a second. */
  private static final long RING_FRAME_NANOS = 50_000_000;

  /** The ring may take one in so many of the phone's bytes. */
  private static final int RING_SHARE = 6;

  /** RAW buffers beyond a burst's, for frames that are arriving or that lack their results yet. */
  public static final int SPARE_BUFFERS = 4;

  private Shooting() {}

  /** Whether a phone can afford to record RAW frames throughout the preview. */
  public static boolean keepsRing(Rect sensor, long frameNanos, long memory) {
    int held = 2 * frames(sensor) + SPARE_BUFFERS + 1; // By the camera, and by the ring.
    long bytes = 2L * sensor.width * sensor.height * held;
    return frameNanos <= RING_FRAME_NANOS && bytes <= memory / RING_SHARE;
  }

  /**
   * The RAW size to ask for: the largest that shows the whole pixel array, and a fast one if any
   * does. Some phones also list crops, or sizes beyond the array, which DngCreator refuses.
   */
  public static Rect raw(List<Rect> fast, List<Rect> slow, Rect array) {
    List<Rect> sizes = new ArrayList<>(fast);
    sizes.addAll(slow);
    sizes.sort(
        (a, b) -> {
          if (isWhole(a, array) != isWhole(b, array)) return isWhole(a, array) ? -1 : 1;
          if (fast.contains(a) != fast.contains(b)) return fast.contains(a) ? -1 : 1;
          return b.width * b.height - a.width * a.height;
        });
    return sizes.get(0);
  }

  private static boolean isWhole(Rect size, Rect array) {
    return size.fits(array.width, array.height) && Viewfinder.misfit(size, array) == 0;
  }

  /** Eight up to 16 MP, and fewer of larger frames. */
  public static int frames(Rect sensor) {
    return clamp((int) (BURST_PIXELS / sensor.width / sensor.height), 4, 8);
  }

  /**
   * The part of a RAW buffer that sees light, from a corner at which the sensor's pattern of
   * `period` pixels starts. A buffer holds either the whole pixel array, or the active area alone.
   */
  public static Rect active(int width, int height, Rect stated, int period) {
    if (!stated.fits(width, height)) return new Rect(0, 0, width, height);
    int x = Math.floorMod(-stated.x, period), y = Math.floorMod(-stated.y, period);
    return new Rect(stated.x + x, stated.y + y, stated.width - x, stated.height - y);
  }

  /** A frame's own black levels, unless they are missing or merely zeros; else the sensor's. */
  public static double[] black(float[] own, int[] usual) {
    boolean measured = own != null && own.length == 4 && own[0] + own[1] + own[2] + own[3] > 0;
    double[] black = new double[4];
    for (int site = 0; site < 4; site++) black[site] = measured ? own[site] : usual[site];
    return black;
  }

  /** RAW frames are never zoomed, so the merge crops them, at the largest sensible scale. */
  public static Options options(Rect visible, double zoom, long memory) {
    Options options = new Options();
    options.crop = Viewfinder.zoomed(visible, zoom);
    long pixels = (long) options.crop.width * options.crop.height;
    options.scale = 16 * pixels <= PHOTO_PIXELS ? 4 : 4 * pixels <= PHOTO_PIXELS ? 2 : 1;
    if (memory > AMPLE_MEMORY) options.threads = 4;
    return options;
  }
}
