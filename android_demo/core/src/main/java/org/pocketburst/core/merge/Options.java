package org.pocketburst.core.merge;

import java.util.Locale;
import java.util.Map;
import org.pocketburst.core.burst.Frame;
import org.pocketburst.core.common.Rect;
import org.pocketburst.core.common.Refusal;
import org.pocketburst.core.graphs.Bundle;

/** The choices of `pocketburst enhance`, with its defaults. */
public final class Options {
  /** With automatic exposure and local tone mapping, or as plain sRGB. */
  public enum Look {
    NATURAL,
    NEUTRAL
  }

  /** As `pocketburst_color`. LINEAR is camera RGB with white at 65535, and has no look. */
  public enum Color {
    SRGB(8),
    SRGB16(16),
    LINEAR(16);

    public final int bits;

    Color(int bits) {
      this.bits = bits;
    }
  }

  private static final int MAX_THREADS = 64;
  private static final double MAX_STRENGTH = 1.5;

  /** Output pixels per sensor pixel: 1, 2 or 4. */
  public int scale = 2;

  /** In pixels of the whole photo at scale 1, before it is turned upright; null for all of it. */
  public Rect crop;

  /** Null for the sharpest frame, and for one step if the bundle has a refiner. */
  public Integer reference, steps;

  public Color color = Color.SRGB;
  public Look look = Look.NATURAL;

  /** Stops by which to brighten the photo. */
  public double exposure;

  public long seed;
  public double strength = 1;

  /** Whether to move the picture toward the RAW samples; null for yes if there is a refiner. */
  public Boolean correct;

  /** Null for as many as fit a Galaxy S8. */
  public Integer threads;

  /** Reads a command line's options, or an intent's extras. */
  public static Options parse(Map<String, String> words) {
    Options options = new Options();
    for (Map.Entry<String, String> word : words.entrySet()) {
      String value = word.getValue();
      try {
        switch (word.getKey()) {
          case "scale":
            options.scale = Integer.parseInt(value);
            break;
          case "crop":
            options.crop = rect(value.split(",", -1));
            break;
          case "reference":
            options.reference = Integer.valueOf(value);
            break;
          case "steps":
            options.steps = Integer.valueOf(value);
            break;
          case "seed":
            options.seed = Long.parseLong(value);
            break;
          case "strength":
            options.strength = Double.parseDouble(value);
            break;
          case "correct":
            if (!value.matches("true|false")) throw new IllegalArgumentException();
            options.correct = Boolean.valueOf(value);
            break;
          case "color":
            options.color = Color.valueOf(value.toUpperCase(Locale.ROOT));
            break;
          case "look":
            options.look = Look.valueOf(value.toUpperCase(Locale.ROOT));
            break;
          case "exposure":
            options.exposure = Double.parseDouble(value);
            break;
          case "threads":
            options.threads = Integer.valueOf(value);
            break;
          default:
            throw new Refusal("there is no option %s", word.getKey());
        }
      } catch (IllegalArgumentException error) {
        throw new Refusal("%s cannot be %s", word.getKey(), value);
      }
    }
    options.check();
    return options;
  }

  private static Rect rect(String[] parts) {
    Refusal.unless(parts.length == 4, "crop must be four whole numbers, X,Y,W,H");
    int[] numbers = new int[4];
    for (int i = 0; i < 4; i++) numbers[i] = Integer.parseInt(parts[i].trim());
    return new Rect(numbers[0], numbers[1], numbers[2], numbers[3]);
  }

  void check() {
    Refusal.unless(
        scale == 1 || scale == 2 || scale == 4, "scale must be 1, 2 or 4, got %d", scale);
    Refusal.unless(
        steps == null || steps >= 0 && steps <= 4 && steps != 3,
        "steps must be 0, 1, 2 or 4, got %d",
        steps);
    Refusal.unless(seed >>> 32 == 0, "seed must be from 0 to %d, got %d", 0xFFFFFFFFL, seed);
    Refusal.unless(
        strength >= 0 && strength <= MAX_STRENGTH,
        "strength must be from 0 to %s, got %s",
        MAX_STRENGTH,
        strength);
    Refusal.unless(
        threads == null || threads >= 1 && threads <= MAX_THREADS,
        "threads must be from 1 to %d, got %d",
        MAX_THREADS,
        threads);
  }

  /** Phones seldom have more than four fast cores. At scale 4 a thread takes twice the memory. */
  public int threads() {
    if (threads != null) return threads;
    return Math.min(Runtime.getRuntime().availableProcessors(), scale == 4 ? 2 : 4);
  }

  public int steps(Bundle bundle) {
    boolean refines = bundle.hasRefiner;
    if (steps == null) return refines ? 1 : 0;
    Refusal.unless(steps == 0 || refines, "the bundle has no refiner, so steps must be 0");
    return steps;
  }

  /** The sensor pixels that the photo shows. */
  public Rect region(Frame frame) {
    Rect all = frame.visible;
    if (crop == null) return all;
    Refusal.unless(
        crop.fits(all.width, all.height),
        "crop %s is not inside the %dx%d photo",
        crop,
        all.width,
        all.height);
    return new Rect(all.x + crop.x, all.y + crop.y, crop.width, crop.height);
  }
}
