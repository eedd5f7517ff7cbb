package org.pocketburst.demo;

import android.content.Context;
import android.graphics.ImageFormat;
import android.graphics.SurfaceTexture;
import android.hardware.camera2.CameraAccessException;
import android.hardware.camera2.CameraCaptureSession;
import android.hardware.camera2.CameraCharacteristics;
import android.hardware.camera2.CameraDevice;
import android.hardware.camera2.CameraManager;
import android.hardware.camera2.CaptureRequest;
import android.hardware.camera2.params.MeteringRectangle;
import android.media.Image;
import android.media.ImageReader;
import android.os.Handler;
import android.os.HandlerThread;
import android.os.Looper;
import android.util.Log;
import android.view.Surface;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import org.pocketburst.core.burst.Mosaic;
import org.pocketburst.core.camera.Shooting;
import org.pocketburst.core.camera.Viewfinder;
import org.pocketburst.core.common.Rect;

/**
 * One opening of the camera, with its preview. Activities call it on the main thread, and it does
 * everything on a thread of its own.
 */
final class Camera {
  /** Called on the main thread, and never after `close`. */
  interface Listener {
    void onPreview(Sensor sensor);

    /** The burst has gone to the darkroom. */
    void onShot();

    /** The camera has closed. `message` is a string resource. */
    void onFailure(int message);
  }

  interface Step {
    void run() throws CameraAccessException, IOException;
  }

  /** One thread for the process, so that a camera has closed before the next opens. */
  static final Handler THREAD = startThread();

  final Context context;
  Sensor sensor;
  CameraCaptureSession session;
  ImageReader reader;
  float zoom = 1;

  private final Handler main = new Handler(Looper.getMainLooper());
  private Listener listener; // The main thread's.
  private CameraDevice device;
  private Surface preview;
  private Rect metered;
  private Burst burst;
  private Ring ring; // Null during a burst.
  private boolean keepsRing, closed;

  Camera(Context context, SurfaceTexture texture, Listener listener) {
    this.context = context.getApplicationContext();
    this.listener = listener;
    post(() -> open(texture));
  }

  void setZoom(float factor) {
    post(
        () -> {
          if (burst != null) return;
          zoom = factor;
          metered = null;
          resume();
        });
  }

  /** Focuses and meters at a place in the preview; see `Viewfinder.metered`. */
  void meter(float x, float y) {
    post(
        () -> {
          if (burst != null) return;
          metered = Viewfinder.metered(x, y, sensor.mounted, Viewfinder.zoomed(sensor.array, zoom));
          resume();
        });
  }

  /** `held` is the phone's turn in degrees. Call it only after `onPreview`. */
  void shoot(int held, boolean isBracket) {
    post(
        () -> {
          if (burst != null) return;
          int orientation = Viewfinder.orientation(sensor.mounted, held);
          if (!isBracket && ring != null && ring.isReady()) {
            ring.take(
                orientation,
                shot -> {
                  develop(shot);
                  announceShot();
                });
            resume();
          } else {
            closeRing();
            burst = new Burst(this, orientation, isBracket);
            burst.start();
          }
        });
  }

  /** Frames that a burst has by now are still merged. */
  void close() {
    listener = null;
    THREAD.post(this::release);
  }

  private void open(SurfaceTexture texture) throws CameraAccessException {
    CameraManager manager = context.getSystemService(CameraManager.class);
    sensor = Sensor.find(manager);
    if (sensor == null) {
      fail(R.string.no_raw);
      return;
    }
    manager.openCamera(
        sensor.id,
        new CameraDevice.StateCallback() {
          @Override
          public void onOpened(CameraDevice opened) {
            device = opened;
            if (closed) opened.close();
            attempt(() -> configure(texture));
          }

          @Override
          public void onDisconnected(CameraDevice lost) {
            lost.close();
            fail(R.string.camera_lost);
          }

          @Override
          public void onError(CameraDevice lost, int error) {
            Log.w(App.TAG, "camera error " + error);
            onDisconnected(lost);
          }
        },
        THREAD);
  }

  private void configure(SurfaceTexture texture) throws CameraAccessException {
    texture.setDefaultBufferSize(sensor.preview.getWidth(), sensor.preview.getHeight());
    preview = new Surface(texture);
    keepsRing = Shooting.keepsRing(sensor.visible(), sensor.frameNanos, App.memory(context));
    // Room for a whole burst, or the camera would stall or drop frames while one is being stored.
    int room = sensor.frames() + (keepsRing ? Shooting.SPARE_BUFFERS : 0);
    reader =
        ImageReader.newInstance(
            sensor.raw.getWidth(), sensor.raw.getHeight(), ImageFormat.RAW_SENSOR, room);
    Step receive =
        () -> {
          if (ring != null) ring.receive(reader);
          else Burst.receive(reader, burst);
        };
    reader.setOnImageAvailableListener(source -> attempt(receive), THREAD);
    CameraCaptureSession.StateCallback callback =
        new CameraCaptureSession.StateCallback() {
          @Override
          public void onConfigured(CameraCaptureSession configured) {
            attempt(
                () -> {
                  session = configured;
                  resume();
                  Sensor opened = sensor;
                  main.post(
                      () -> {
                        if (listener != null) listener.onPreview(opened);
                      });
                });
          }

          @Override
          public void onConfigureFailed(CameraCaptureSession failed) {
            fail(R.string.camera_lost);
          }
        };
    device.createCaptureSession(Arrays.asList(preview, reader.getSurface()), callback, THREAD);
  }

  /** The preview's settings. The burst shares them, so that it keeps the preview's exposure. */
  CaptureRequest.Builder request() throws CameraAccessException {
    CaptureRequest.Builder request = device.createCaptureRequest(CameraDevice.TEMPLATE_PREVIEW);
    request.addTarget(preview);
    request.set(CaptureRequest.CONTROL_MODE, CaptureRequest.CONTROL_MODE_AUTO);
    request.set(
        CaptureRequest.CONTROL_AF_MODE,
        sensor.focuses
            ? CaptureRequest.CONTROL_AF_MODE_CONTINUOUS_PICTURE
            : CaptureRequest.CONTROL_AF_MODE_OFF);
    request.set(
        CaptureRequest.STATISTICS_LENS_SHADING_MAP_MODE,
        CaptureRequest.STATISTICS_LENS_SHADING_MAP_MODE_ON);
    request.set(CaptureRequest.SCALER_CROP_REGION, rect(Viewfinder.zoomed(sensor.array, zoom)));
    if (metered != null) {
      MeteringRectangle[] regions = {
        new MeteringRectangle(rect(metered), MeteringRectangle.METERING_WEIGHT_MAX)
      };
      if (Sensor.number(sensor.traits.get(CameraCharacteristics.CONTROL_MAX_REGIONS_AF), 0) > 0) {
        request.set(CaptureRequest.CONTROL_AF_REGIONS, regions);
      }
      if (Sensor.number(sensor.traits.get(CameraCharacteristics.CONTROL_MAX_REGIONS_AE), 0) > 0) {
        request.set(CaptureRequest.CONTROL_AE_REGIONS, regions);
      }
    }
    return request;
  }

  /** Starts the preview with an empty ring, since frames from before have other settings. */
  private void resume() throws CameraAccessException {
    if (session == null) return;
    closeRing();
    CaptureRequest.Builder request = request();
    if (keepsRing) {
      ring = new Ring(this);
      request.addTarget(reader.getSurface());
    }
    session.setRepeatingRequest(request.build(), ring, THREAD);
  }

  void abandonRing() throws CameraAccessException {
    keepsRing = false;
    resume();
  }

  private void closeRing() {
    if (ring != null) ring.close();
    ring = null;
  }

  /** Copies a RAW image to a file, since a burst would fill the heap. */
  ByteBuffer store(Image image) throws IOException {
    Image.Plane plane = image.getPlanes()[0];
    return Mosaic.spool(
        plane.getBuffer().order(ByteOrder.nativeOrder()),
        image.getWidth(),
        image.getHeight(),
        plane.getRowStride(),
        context.getCacheDir());
  }

  /** Hands the burst over, and lets focus and exposure go. */
  void finishBurst() throws CameraAccessException {
    if (!endBurst()) {
      fail(R.string.no_frames);
      return;
    }
    announceShot();
    CaptureRequest.Builder cancel = request();
    cancel.set(CaptureRequest.CONTROL_AF_TRIGGER, CaptureRequest.CONTROL_AF_TRIGGER_CANCEL);
    if (sensor.focuses) session.capture(cancel.build(), null, THREAD);
    resume();
  }

  private void announceShot() {
    main.post(
        () -> {
          if (listener != null) listener.onShot();
        });
  }

  private void develop(Shot shot) {
    main.post(() -> App.darkroom(context).develop(shot, true));
  }

  private boolean endBurst() {
    Shot shot = burst == null ? null : burst.end();
    burst = null;
    if (shot != null) develop(shot);
    return shot != null;
  }

  /** Runs a step now, unless the camera has closed. Camera2 throws all of these. */
  void attempt(Step step) {
    try {
      if (!closed) step.run();
    } catch (CameraAccessException | IOException | RuntimeException | AssertionError error) {
      Log.w(App.TAG, "the camera failed", error);
      fail(error instanceof IOException ? R.string.no_space : R.string.camera_lost);
    }
  }

  private void post(Step step) {
    THREAD.post(() -> attempt(step));
  }

  private void fail(int message) {
    if (closed) return;
    release();
    main.post(
        () -> {
          if (listener != null) listener.onFailure(message);
        });
  }

  private void release() {
    if (closed) return;
    closed = true;
    endBurst();
    closeRing();
    if (device != null) device.close(); // This closes the session too.
    if (reader != null) reader.close();
    if (preview != null) preview.release();
  }

  private static android.graphics.Rect rect(Rect area) {
    return new android.graphics.Rect(area.x, area.y, area.x + area.width, area.y + area.height);
  }

  private static Handler startThread() {
    HandlerThread thread = new HandlerThread("camera");
    thread.start();
    return new Handler(thread.getLooper());
  }
}
