package org.pocketburst.demo;

import android.hardware.camera2.CameraCharacteristics;
import android.hardware.camera2.CameraDevice;
import android.hardware.camera2.CameraManager;
import android.hardware.camera2.CaptureResult;
import android.hardware.camera2.DngCreator;
import android.hardware.camera2.impl.CameraMetadataNative;
import android.hardware.camera2.params.StreamConfigurationMap;
import android.media.Image;
import android.media.ImageReader;
import android.os.Handler;
import android.util.Size;
import android.view.Surface;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.robolectric.annotation.Implementation;
import org.robolectric.annotation.Implements;
import org.robolectric.shadow.api.Shadow;
import org.robolectric.shadows.ShadowSurface;

/** Stand-ins for the native side of Camera2. They hand over to the current FakeCamera. */
public final class Shadows {
  @Implements(CameraMetadataNative.class)
  public static class Metadata {
    final Map<String, Object> values = new HashMap<>();

    @Implementation
    public void __constructor__() {}

    @Implementation
    public void __constructor__(CameraMetadataNative other) {
      values.putAll(Shadow.<Metadata>extract(other).values);
    }

    @Implementation
    public Object get(CameraMetadataNative.Key<?> key) {
      Object value = values.get(key.getName());
      return value instanceof Supplier ? ((Supplier<?>) value).get() : value;
    }

    @Implementation
    public void set(CameraMetadataNative.Key<?> key, Object value) {
      values.put(key.getName(), value);
    }

    @Implementation
    public static CameraMetadataNative move(CameraMetadataNative other) {
      return other;
    }
  }

  /** It lists only keys of Android 12, which the library looks for by name. */
  @Implements(CameraCharacteristics.class)
  public static class Traits {
    @Implementation
    public List<CameraCharacteristics.Key<?>> getKeys() {
      return List.of(FakeCamera.BINNING);
    }

    @Implementation
    public List<CaptureResult.Key<?>> getAvailableCaptureResultKeys() {
      return List.of(FakeCamera.BINNING_USED);
    }
  }

  @Implements(CameraManager.class)
  public static class Manager {
    @Implementation
    public String[] getCameraIdList() {
      return new String[] {"0"};
    }

    @Implementation
    public CameraCharacteristics getCameraCharacteristics(String id) {
      return FakeCamera.current.traits();
    }

    @Implementation
    public void openCamera(String id, CameraDevice.StateCallback callback, Handler handler) {
      FakeCamera.current.open(callback, handler);
    }
  }

  @Implements(StreamConfigurationMap.class)
  public static class Streams {
    @Implementation
    public Size[] getOutputSizes(int format) {
      Size own = FakeCamera.current.size;
      return new Size[] {new Size(64, 48), own, new Size(2 * own.getWidth(), 2 * own.getHeight())};
    }

    @Implementation
    public long getOutputMinFrameDuration(int format, Size size) {
      return FakeCamera.current.isFast ? 33_333_333 : 100_000_000;
    }

    @Implementation
    public Size[] getHighResolutionOutputSizes(int format) {
      return null;
    }

    @Implementation
    public Size[] getOutputSizes(Class<?> consumer) {
      return new Size[] {new Size(1920, 1080), new Size(720, 480)};
    }
  }

  @Implements(ImageReader.class)
  public static class Reader {
    @Implementation
    public void __constructor__(int width, int height, int format, int images) {
      FakeCamera.current.room = images;
    }

    @Implementation
    public Surface getSurface() {
      return FakeCamera.current.raw;
    }

    @Implementation
    public void setOnImageAvailableListener(
        ImageReader.OnImageAvailableListener listener, Handler handler) {
      FakeCamera.current.images = listener;
    }

    @Implementation
    public Image acquireNextImage() {
      return FakeCamera.current.acquire(1);
    }

    @Implementation
    public Image acquireLatestImage() {
      return FakeCamera.current.acquire(2);
    }

    @Implementation
    public void close() {}
  }

  @Implements(Surface.class)
  public static class Target extends ShadowSurface {
    @Implementation
    public void release() {}
  }

  /** Writes only the pixels. */
  @Implements(DngCreator.class)
  public static class Creator {
    @Implementation
    public void __constructor__(CameraCharacteristics traits, CaptureResult result) {}

    @Implementation
    public void writeByteBuffer(OutputStream out, Size size, ByteBuffer pixels, long offset)
        throws IOException {
      if (FakeCamera.current.isSloppy) throw new AssertionError("not the sensor's size");
      Channels.newChannel(out).write(pixels);
    }
  }
}
