package org.pocketburst.android;

import static android.hardware.camera2.CameraCharacteristics.CONTROL_AE_COMPENSATION_STEP;
import static android.hardware.camera2.CameraCharacteristics.REQUEST_AVAILABLE_CAPABILITIES;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_BLACK_LEVEL_PATTERN;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_CALIBRATION_TRANSFORM1;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_CALIBRATION_TRANSFORM2;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_COLOR_TRANSFORM1;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_COLOR_TRANSFORM2;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_FORWARD_MATRIX1;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_FORWARD_MATRIX2;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_INFO_ACTIVE_ARRAY_SIZE;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_INFO_COLOR_FILTER_ARRANGEMENT;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_INFO_EXPOSURE_TIME_RANGE;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_INFO_PIXEL_ARRAY_SIZE;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_INFO_PRE_CORRECTION_ACTIVE_ARRAY_SIZE;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_INFO_WHITE_LEVEL;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_REFERENCE_ILLUMINANT1;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_REFERENCE_ILLUMINANT2;

import android.graphics.ImageFormat;
import android.hardware.camera2.CameraCharacteristics;
import android.hardware.camera2.CameraMetadata;
import android.hardware.camera2.CaptureRequest;
import android.hardware.camera2.CaptureResult;
import android.hardware.camera2.params.ColorSpaceTransform;
import android.hardware.camera2.params.LensShadingMap;
import android.media.Image;
import android.os.Build;
import android.util.Log;
import android.util.Pair;
import android.util.Range;
import android.util.Rational;
import android.util.Size;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.HashMap;
import java.util.Map;
import org.pocketburst.core.burst.Calibration;
import org.pocketburst.core.burst.Frame;
import org.pocketburst.core.burst.Mosaic;
import org.pocketburst.core.camera.Shooting;
import org.pocketburst.core.common.Rect;
import org.pocketburst.core.common.Refusal;

/** Makes frames of one camera's images and capture results. Any key of a result may be missing. */
public final class Camera2 {
  // Android 12's keys, which older releases do not list.
  private static final String BINNING = "android.sensor.info.binningFactor",
      BINNING_USED = "android.sensor.rawBinningFactorUsed",
      LARGEST_AREA = "android.sensor.info.preCorrectionActiveArraySizeMaximumResolution";

  private final CameraCharacteristics traits;
  private final Calibration colour = new Calibration();
  private final Map<String, CameraCharacteristics.Key<?>> traitKeys = new HashMap<>();
  private final Map<String, CaptureResult.Key<?>> resultKeys = new HashMap<>();

  public Camera2(CameraCharacteristics traits) {
    this.traits = traits;
    for (CameraCharacteristics.Key<?> key : traits.getKeys()) traitKeys.put(key.getName(), key);
    for (CaptureResult.Key<?> key : traits.getAvailableCaptureResultKeys()) {
      resultKeys.put(key.getName(), key);
    }
    colour.set(
        0,
        (int) number(traits.get(SENSOR_REFERENCE_ILLUMINANT1), 0),
        matrix(SENSOR_COLOR_TRANSFORM1),
        matrix(SENSOR_CALIBRATION_TRANSFORM1),
        matrix(SENSOR_FORWARD_MATRIX1));
    colour.set(
        1,
        (int) number(traits.get(SENSOR_REFERENCE_ILLUMINANT2), 0),
        matrix(SENSOR_COLOR_TRANSFORM2),
        matrix(SENSOR_CALIBRATION_TRANSFORM2),
        matrix(SENSOR_FORWARD_MATRIX2));
  }

  /**
   * For RAW_SENSOR, RAW10 or YUV_420_888. The frame refers to the image's memory, so close the
   * image only after `Enhance.add`.
   */
  public Frame frame(Image image, CaptureResult result) {
    int width = image.getWidth(), height = image.getHeight(), format = image.getFormat();
    boolean isRaw = format == ImageFormat.RAW_SENSOR || format == ImageFormat.RAW10;
    Refusal.unless(
        isRaw || format == ImageFormat.YUV_420_888,
        "an image must be RAW_SENSOR, RAW10 or YUV_420_888, got format %d",
        format);
    Image.Plane[] planes = image.getPlanes();
    ByteBuffer pixels = planes[0].getBuffer();
    int stride = planes[0].getRowStride();
    if (format == ImageFormat.RAW_SENSOR) return frame(pixels, width, height, stride, result);
    if (isRaw) {
      Rect area = active(width, height, isQuad(result));
      return calibrated(Mosaic.raw10(pixels, stride, area), result);
    }
    Image.Plane blue = planes[1], red = planes[2];
    Mosaic picture =
        Mosaic.yuv(
            width,
            height,
            pixels,
            stride,
            blue.getBuffer(),
            red.getBuffer(),
            blue.getRowStride(),
            blue.getPixelStride());
    return described(new Frame(picture), result);
  }

  /** For a copy of a RAW_SENSOR image, with `stride` bytes from one row to the next. */
  public Frame frame(ByteBuffer pixels, int width, int height, int stride, CaptureResult result) {
    ByteBuffer counts = pixels.duplicate().order(ByteOrder.nativeOrder());
    return calibrated(
        new Mosaic(counts, stride, 16, active(width, height, isQuad(result))), result);
  }

  /** The part of a Bayer image of this size that sees light. */
  public Rect active(int width, int height) {
    return active(width, height, false);
  }

  private Rect active(int width, int height, boolean isQuad) {
    android.graphics.Rect area = traits.get(SENSOR_INFO_PRE_CORRECTION_ACTIVE_ARRAY_SIZE);
    if (area == null) area = traits.get(SENSOR_INFO_ACTIVE_ARRAY_SIZE);
    if (width > traits.get(SENSOR_INFO_PIXEL_ARRAY_SIZE).getWidth()) {
      area = (android.graphics.Rect) trait(LARGEST_AREA);
    }
    if (area == null) return new Rect(0, 0, width, height);
    Rect stated = new Rect(area.left, area.top, area.width(), area.height());
    return Shooting.active(width, height, stated, isQuad ? 4 : 2);
  }

  /** A sensor at its maximum resolution may leave its squares of one colour as they are. */
  private boolean isQuad(CaptureResult result) {
    CaptureResult.Key<?> used = resultKeys.get(BINNING_USED);
    if (used == null || !Boolean.TRUE.equals(result.get(used))) return false;
    Object square = trait(BINNING);
    Refusal.unless(
        new Size(2, 2).equals(square),
        "the sensor has squares of %s pixels of one colour; only those of 2x2 can be merged",
        square);
    return true;
  }

  private Object trait(String name) {
    return traitKeys.containsKey(name) ? traits.get(traitKeys.get(name)) : null;
  }

  /** Whether the camera takes manual exposures, which `darken` needs. */
  public boolean canBracket() {
    int[] abilities = traits.get(REQUEST_AVAILABLE_CAPABILITIES);
    for (int ability : abilities == null ? new int[0] : abilities) {
      if (ability == CameraMetadata.REQUEST_AVAILABLE_CAPABILITIES_MANUAL_SENSOR) return true;
    }
    return false;
  }

  /** Makes a request for a bracket's frame, some stops under a metered one, by a shorter time. */
  public void darken(CaptureRequest.Builder request, CaptureResult metered, int stops) {
    Long time = metered.get(CaptureResult.SENSOR_EXPOSURE_TIME);
    Range<Long> times = traits.get(SENSOR_INFO_EXPOSURE_TIME_RANGE);
    Refusal.unless(
        canBracket() && time != null && times != null, "the camera takes no manual exposures");
    request.set(CaptureRequest.CONTROL_AE_MODE, CaptureRequest.CONTROL_AE_MODE_OFF);
    request.set(CaptureRequest.SENSOR_EXPOSURE_TIME, times.clamp(time >> stops));
    request.set(CaptureRequest.SENSOR_SENSITIVITY, metered.get(CaptureResult.SENSOR_SENSITIVITY));
    request.set(
        CaptureRequest.SENSOR_FRAME_DURATION, metered.get(CaptureResult.SENSOR_FRAME_DURATION));
  }

  private Frame calibrated(Mosaic mosaic, CaptureResult result) {
    double pattern = number(traits.get(SENSOR_INFO_COLOR_FILTER_ARRANGEMENT), 4);
    Refusal.unless(pattern < Frame.PATTERNS.size(), "the camera has no Bayer sensor");
    int[] black = new int[4];
    traits.get(SENSOR_BLACK_LEVEL_PATTERN).copyTo(black, 0);
    double white = number(result.get(CaptureResult.SENSOR_DYNAMIC_WHITE_LEVEL), 0);
    Frame frame =
        new Frame(
            mosaic,
            Frame.PATTERNS.get(traits.get(SENSOR_INFO_COLOR_FILTER_ARRANGEMENT)),
            Shooting.black(result.get(CaptureResult.SENSOR_DYNAMIC_BLACK_LEVEL), black),
            white > 0 ? white : traits.get(SENSOR_INFO_WHITE_LEVEL));
    frame.isQuad = isQuad(result);

    Rational[] grey = result.get(CaptureResult.SENSOR_NEUTRAL_COLOR_POINT);
    double[] neutral = new double[grey == null ? 0 : grey.length];
    for (int i = 0; i < neutral.length; i++) neutral[i] = grey[i].doubleValue();
    colour.apply(frame, neutral);

    Pair<Double, Double>[] profile = result.get(CaptureResult.SENSOR_NOISE_PROFILE);
    double[] noise = new double[profile == null ? 0 : 2 * profile.length];
    for (int i = 0; i < noise.length; i += 2) {
      noise[i] = profile[i / 2].first;
      noise[i + 1] = profile[i / 2].second;
    }
    frame.setSiteNoise(noise);

    LensShadingMap map = shading(result);
    if (map != null) {
      float[] gains = new float[map.getGainFactorCount()];
      map.copyGainFactors(gains, 0);
      frame.setShading(gains, map.getColumnCount(), map.getRowCount());
    }

    // The preview has this digital gain, and RAW frames do not.
    double boost = number(result.get(CaptureResult.CONTROL_POST_RAW_SENSITIVITY_BOOST), 0) / 100;
    frame.baselineExposure = boost > 0 ? Math.log(boost) / Math.log(2) : 0;
    double step = number(traits.get(CONTROL_AE_COMPENSATION_STEP), 0);
    frame.exposureBias =
        step * number(result.get(CaptureResult.CONTROL_AE_EXPOSURE_COMPENSATION), 0);
    return described(frame, result);
  }

  private static Frame described(Frame frame, CaptureResult result) {
    frame.seconds = number(result.get(CaptureResult.SENSOR_EXPOSURE_TIME), 0) / 1e9;
    frame.iso = number(result.get(CaptureResult.SENSOR_SENSITIVITY), 0);
    frame.fNumber = number(result.get(CaptureResult.LENS_APERTURE), 0);
    frame.focalLength = number(result.get(CaptureResult.LENS_FOCAL_LENGTH), 0);
    frame.make = Build.MANUFACTURER;
    frame.model = Build.MODEL;
    return frame;
  }

  /** Android throws if a gain is below 1. Darker corners are better than no photo. */
  private static LensShadingMap shading(CaptureResult result) {
    try {
      return result.get(CaptureResult.STATISTICS_LENS_SHADING_CORRECTION_MAP);
    } catch (IllegalArgumentException error) {
      Log.w("pocketburst", "the lens shading is left uncorrected", error);
      return null;
    }
  }

  private double[] matrix(CameraCharacteristics.Key<ColorSpaceTransform> key) {
    ColorSpaceTransform transform = traits.get(key);
    double[] values = new double[transform == null ? 0 : 9];
    for (int i = 0; i < values.length; i++) {
      values[i] = transform.getElement(/* column= */ i % 3, /* row= */ i / 3).doubleValue();
    }
    return values;
  }

  private static double number(Number value, double otherwise) {
    return value == null ? otherwise : value.doubleValue();
  }
}
