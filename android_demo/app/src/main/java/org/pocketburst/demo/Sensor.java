package org.pocketburst.demo;

import static android.hardware.camera2.CameraCharacteristics.CONTROL_AF_AVAILABLE_MODES;
import static android.hardware.camera2.CameraCharacteristics.LENS_FACING;
import static android.hardware.camera2.CameraCharacteristics.REQUEST_AVAILABLE_CAPABILITIES;
import static android.hardware.camera2.CameraCharacteristics.SCALER_AVAILABLE_MAX_DIGITAL_ZOOM;
import static android.hardware.camera2.CameraCharacteristics.SCALER_STREAM_CONFIGURATION_MAP;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_INFO_ACTIVE_ARRAY_SIZE;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_INFO_COLOR_FILTER_ARRANGEMENT;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_INFO_PIXEL_ARRAY_SIZE;
import static android.hardware.camera2.CameraCharacteristics.SENSOR_ORIENTATION;

import android.content.res.Resources;
import android.graphics.ImageFormat;
import android.graphics.SurfaceTexture;
import android.hardware.camera2.CameraAccessException;
import android.hardware.camera2.CameraCharacteristics;
import android.hardware.camera2.CameraManager;
import android.hardware.camera2.CameraMetadata;
import android.hardware.camera2.params.StreamConfigurationMap;
import android.util.DisplayMetrics;
import android.util.Size;
import java.util.ArrayList;
import java.util.List;
import org.pocketburst.android.Camera2;
import org.pocketburst.core.burst.Frame;
import org.pocketburst.core.camera.Shooting;
import org.pocketburst.core.camera.Viewfinder;
import org.pocketburst.core.common.Rect;

/** A back camera that gives Bayer RAW, and the streams to ask of it. */
final class Sensor {
  private static final float MAX_ZOOM = 8;

  final String id;
  final CameraCharacteristics traits;
  final Size raw, preview;

  /** The area in which requests give their crop and metering regions. */
  final Rect array;

  /** Degrees clockwise that turn the sensor's picture to the phone's natural orientation. */
  final int mounted;

  /** The least time from one RAW frame to the next. */
  final long frameNanos;

  final float maxZoom;
  final boolean focuses;

  final Camera2 reader;

  /** The first such camera, which is the main one; or null. */
  static Sensor find(CameraManager manager) throws CameraAccessException {
    for (String id : manager.getCameraIdList()) {
      CameraCharacteristics traits = manager.getCameraCharacteristics(id);
      int[] abilities = traits.get(REQUEST_AVAILABLE_CAPABILITIES);
      if (number(traits.get(LENS_FACING), -1) == CameraMetadata.LENS_FACING_BACK
          && contains(abilities, CameraMetadata.REQUEST_AVAILABLE_CAPABILITIES_RAW)
          && number(traits.get(SENSOR_INFO_COLOR_FILTER_ARRANGEMENT), 4) < Frame.PATTERNS.size()) {
        return new Sensor(id, traits);
      }
    }
    return null;
  }

  private Sensor(String id, CameraCharacteristics traits) {
    this.id = id;
    this.traits = traits;
    StreamConfigurationMap streams = traits.get(SCALER_STREAM_CONFIGURATION_MAP);
    Rect chosen =
        Shooting.raw(
            shapes(streams.getOutputSizes(ImageFormat.RAW_SENSOR)),
            shapes(streams.getHighResolutionOutputSizes(ImageFormat.RAW_SENSOR)),
            shapes(traits.get(SENSOR_INFO_PIXEL_ARRAY_SIZE)).get(0));
    raw = new Size(chosen.width, chosen.height);
    frameNanos = streams.getOutputMinFrameDuration(ImageFormat.RAW_SENSOR, raw);
    array = rect(traits.get(SENSOR_INFO_ACTIVE_ARRAY_SIZE));
    reader = new Camera2(traits);
    Size[] sizes = streams.getOutputSizes(SurfaceTexture.class);
    Rect[] offered = shapes(sizes).toArray(new Rect[0]);
    DisplayMetrics screen = Resources.getSystem().getDisplayMetrics();
    preview = sizes[Viewfinder.preview(offered, array, screen.widthPixels, screen.heightPixels)];
    mounted = traits.get(SENSOR_ORIENTATION);
    maxZoom = (float) Math.min(number(traits.get(SCALER_AVAILABLE_MAX_DIGITAL_ZOOM), 1), MAX_ZOOM);
    focuses =
        contains(
            traits.get(CONTROL_AF_AVAILABLE_MODES),
            CameraMetadata.CONTROL_AF_MODE_CONTINUOUS_PICTURE);
  }

  /** The size of a frame. */
  Rect visible() {
    Rect active = reader.active(raw.getWidth(), raw.getHeight());
    return new Rect(0, 0, active.width, active.height);
  }

  int frames() {
    return Shooting.frames(visible());
  }

  static double number(Number value, double otherwise) {
    return value == null ? otherwise : value.doubleValue();
  }

  private static boolean contains(int[] values, int wanted) {
    for (int i = 0; values != null && i < values.length; i++) if (values[i] == wanted) return true;
    return false;
  }

  private static List<Rect> shapes(Size... sizes) {
    List<Rect> shapes = new ArrayList<>();
    for (int i = 0; sizes != null && i < sizes.length; i++) {
      shapes.add(new Rect(0, 0, sizes[i].getWidth(), sizes[i].getHeight()));
    }
    return shapes;
  }

  private static Rect rect(android.graphics.Rect area) {
    return new Rect(area.left, area.top, area.width(), area.height());
  }
}
