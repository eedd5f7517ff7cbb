package org.pocketburst.demo;

import static android.hardware.camera2.CameraCharacteristics.*;

import android.graphics.ImageFormat;
import android.graphics.Rect;
import android.graphics.SurfaceTexture;
import android.hardware.camera2.*;
import android.hardware.camera2.CameraCaptureSession.CaptureCallback;
import android.hardware.camera2.impl.CameraMetadataNative;
import android.hardware.camera2.params.*;
import android.media.Image;
import android.media.ImageReader;
import android.os.Handler;
import android.util.Pair;
import android.util.Range;
import android.util.Rational;
import android.util.Size;
import android.view.Surface;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.CharBuffer;
import java.util.*;
import java.util.function.Supplier;
import org.pocketburst.core.burst.Frame;
import org.pocketburst.core.burst.Matrix;
import org.robolectric.shadow.api.Shadow;

/** A camera that records given frames, with a dark border and padded rows as real sensors have. */
final class FakeCamera extends CameraDevice {
  static FakeCamera current;

  static final CameraCharacteristics.Key<Size> BINNING =
      new CameraCharacteristics.Key<>("android.sensor.info.binningFactor", Size.class);
  static final CaptureResult.Key<Boolean> BINNING_USED =
      new CaptureResult.Key<>("android.sensor.rawBinningFactorUsed", boolean.class);

  private static final int BORDER = 4, PADDING = 24, LOCK_FRAMES = 3;
  private static final Matrix SRGB_TO_D50 =
      new Matrix(
          0.4360747, 0.3850649, 0.1430804, 0.2225045, 0.7168786, 0.0606169, 0.0139322, 0.0971045,
          0.7141733);

  final Size size;
  final Surface raw = new Surface(new SurfaceTexture(0));
  final Queue<Image> queue = new ArrayDeque<>();
  final List<CaptureRequest> burst = new ArrayList<>();
  ImageReader.OnImageAvailableListener images;
  CameraDevice.StateCallback client;
  CaptureRequest repeating;
  boolean hasRaw = true, canFocus = true, focusLocked, exposureLocked, isOpen;

  /** Its locks never report, its shading is out of range, and DngCreator refuses its frames. */
  boolean isSloppy;

  /** Whether RAW frames can keep up with the preview, and whether its lens is still moving. */
  boolean isFast, isScanning;

  /** Its squares of one colour, or null for a Bayer sensor. */
  Size binning;

  /** Images that the reader can hold, and that the app holds. */
  int room, held;

  /** RAW frames that the preview has given, and the results that it has yet to lose. */
  int streamed, lostResults;

  /** Indices of a frame that fails, and of one that vanishes without a word. */
  int failing = -1, vanishing = -1;

  private final List<Frame> frames;

  FakeCamera(List<Frame> frames) {
    this.frames = frames;
    size =
        new Size(frames.get(0).mosaic.width + 2 * BORDER, frames.get(0).mosaic.height + 2 * BORDER);
    current = this;
  }

  CameraCharacteristics traits() {
    Frame frame = frames.get(0);
    CameraMetadataNative data = new CameraMetadataNative();
    data.set(LENS_FACING, LENS_FACING_BACK);
    data.set(
        REQUEST_AVAILABLE_CAPABILITIES,
        new int[] {
          hasRaw ? REQUEST_AVAILABLE_CAPABILITIES_RAW : 0,
          REQUEST_AVAILABLE_CAPABILITIES_MANUAL_SENSOR
        });
    data.set(SENSOR_INFO_EXPOSURE_TIME_RANGE, new Range<>(10_000L, 1_000_000_000L));
    data.set(SCALER_STREAM_CONFIGURATION_MAP, Shadow.newInstanceOf(StreamConfigurationMap.class));
    data.set(SCALER_AVAILABLE_MAX_DIGITAL_ZOOM, 4f);
    data.set(CONTROL_AF_AVAILABLE_MODES, new int[] {CONTROL_AF_MODE_CONTINUOUS_PICTURE});
    data.set(CONTROL_MAX_REGIONS_AF, 1);
    data.set(CONTROL_AE_LOCK_AVAILABLE, true);
    data.set(CONTROL_AWB_LOCK_AVAILABLE, true);
    data.set(SENSOR_ORIENTATION, 90);
    data.set(SENSOR_INFO_PIXEL_ARRAY_SIZE, size);
    data.set(
        SENSOR_INFO_ACTIVE_ARRAY_SIZE,
        new Rect(BORDER, BORDER, size.getWidth() - BORDER, size.getHeight() - BORDER));
    data.set(SENSOR_INFO_COLOR_FILTER_ARRANGEMENT, Frame.PATTERNS.indexOf(frame.pattern));
    data.set(SENSOR_INFO_WHITE_LEVEL, (int) frame.white);
    data.set(
        SENSOR_BLACK_LEVEL_PATTERN,
        new BlackLevelPattern(Arrays.stream(frame.black).mapToInt(level -> (int) level).toArray()));
    Rational[] forward = new Rational[9];
    float[] matrix = SRGB_TO_D50.times(frame.cameraToSrgb).floats();
    Arrays.setAll(forward, i -> rational(matrix[i]));
    data.set(SENSOR_FORWARD_MATRIX1, new ColorSpaceTransform(forward));
    data.set(SENSOR_REFERENCE_ILLUMINANT2, (byte) 17);
    data.set(BINNING, binning);
    return new CameraCharacteristics(data);
  }

  void open(CameraDevice.StateCallback callback, Handler handler) {
    client = callback;
    isOpen = true;
    handler.post(() -> callback.onOpened(this));
  }

  Image acquire(int buffersNeeded) {
    if (queue.isEmpty()) return null;
    if (held + buffersNeeded > room) throw new Error("the app holds too many images");
    held++;
    return queue.poll();
  }

  @SuppressWarnings("unchecked")
  TotalCaptureResult result(int index) {
    Frame frame = frames.get(index % frames.size());
    CameraMetadataNative data = new CameraMetadataNative();
    int lens =
        isFast && !isScanning ? CONTROL_AF_STATE_PASSIVE_FOCUSED : CONTROL_AF_STATE_PASSIVE_SCAN;
    data.set(CaptureResult.CONTROL_AF_STATE, focusLocked ? CONTROL_AF_STATE_FOCUSED_LOCKED : lens);
    data.set(BINNING_USED, binning != null);
    data.set(
        CaptureResult.CONTROL_AE_STATE,
        exposureLocked ? CONTROL_AE_STATE_LOCKED : CONTROL_AE_STATE_CONVERGED);
    data.set(CaptureResult.SENSOR_TIMESTAMP, 1000L + index);
    data.set(CaptureResult.SENSOR_EXPOSURE_TIME, Math.round(frame.seconds * 1e9 * light(index)));
    data.set(CaptureResult.SENSOR_SENSITIVITY, (int) frame.iso);
    data.set(
        CaptureResult.SENSOR_NEUTRAL_COLOR_POINT,
        Arrays.stream(frame.neutral).mapToObj(FakeCamera::rational).toArray(Rational[]::new));
    Pair<Double, Double>[] noise = new Pair[4];
    Arrays.setAll(
        noise, i -> Pair.create(frame.noise[frame.colour(i)], frame.noise[3 + frame.colour(i)]));
    data.set(CaptureResult.SENSOR_NOISE_PROFILE, noise);
    float[] gains = new float[frame.shading.length / 3 * 4];
    for (int i = 0; i < gains.length; i++) gains[i] = frame.shading[i / 4 * 3 + (i % 4 + 1) / 2];
    if (isSloppy) gains[0] = 0.99f;
    // As in Android, the map is made when it is read.
    Supplier<?> map = () -> new LensShadingMap(gains, frame.shadingRows, frame.shadingColumns);
    String key = CaptureResult.STATISTICS_LENS_SHADING_CORRECTION_MAP.getName();
    Shadow.<Shadows.Metadata>extract(data).values.put(key, map);
    return new TotalCaptureResult(data, index);
  }

  /** A frame's share of the metered light, which a manual exposure lowers. */
  private double light(int index) {
    Long time =
        index < burst.size() ? burst.get(index).get(CaptureRequest.SENSOR_EXPOSURE_TIME) : null;
    return time == null ? 1 : time / 1e9 / frames.get(index).seconds;
  }

  /** YUV has the counts for its luma, and one colour. */
  Image image(int index, int format) {
    Frame frame = frames.get(index % frames.size());
    int stride = 2 * size.getWidth() + PADDING, width = frame.mosaic.width;
    ByteBuffer bytes = ByteBuffer.allocateDirect(stride * size.getHeight() - PADDING);
    char[] counts = new char[width * frame.mosaic.height];
    frame.mosaic.copyTo(CharBuffer.wrap(counts));
    bytes.order(ByteOrder.nativeOrder());
    for (int i = 0; i < counts.length; i++) {
      int row = (i / width + BORDER) * stride, x = i % width + BORDER, low = row + x / 4 * 5 + 4;
      int count = (int) Math.round(frame.black[0] + (counts[i] - frame.black[0]) * light(index));
      if (format == ImageFormat.RAW_SENSOR) {
        bytes.putChar(row + 2 * x, (char) count);
      } else if (format == ImageFormat.RAW10) {
        bytes.put(low - 4 + x % 4, (byte) (count >> 2));
        bytes.put(low, (byte) (bytes.get(low) | (count & 3) << x % 4 * 2));
      } else {
        bytes.put(row + x, (byte) (count >> 2));
      }
    }
    ByteBuffer red = ByteBuffer.allocateDirect(size.getWidth() * size.getHeight() / 2);
    while (red.hasRemaining()) red.put((byte) 150).put((byte) 100);
    ByteBuffer blue = ((ByteBuffer) red.position(1)).slice();
    red.rewind();
    Image.Plane[] planes = {
      plane(bytes, stride), plane(blue, size.getWidth()), plane(red, size.getWidth())
    };
    return new Image() {
      public int getFormat() {
        return format;
      }

      public int getWidth() {
        return size.getWidth();
      }

      public int getHeight() {
        return size.getHeight();
      }

      public long getTimestamp() {
        return 1000L + index;
      }

      public Plane[] getPlanes() {
        return planes;
      }

      public void close() { // The camera would use the buffer again.
        bytes.put(0, new byte[bytes.capacity()]);
        held--;
      }
    };
  }

  private static Image.Plane plane(ByteBuffer bytes, int stride) {
    return new Image.Plane() {
      public int getRowStride() {
        return stride;
      }

      public int getPixelStride() {
        return 2;
      }

      public ByteBuffer getBuffer() {
        return bytes;
      }
    };
  }

  private final class Session extends CameraCaptureSession {
    public int setRepeatingRequest(
        CaptureRequest request, CaptureCallback callback, Handler handler) {
      checkOpen();
      repeating = request;
      if (request.containsTarget(raw)) stream(request, callback, handler);
      boolean locks = Boolean.TRUE.equals(request.get(CaptureRequest.CONTROL_AE_LOCK));
      exposureLocked &= locks;
      for (int i = 1; locks && i <= LOCK_FRAMES; i++) {
        boolean applied = i == LOCK_FRAMES && !isSloppy;
        handler.postDelayed(
            () -> {
              exposureLocked = applied;
              callback.onCaptureCompleted(this, request, result(0));
            },
            10 * i);
      }
      return 0;
    }

    /** Every other image comes before its result. */
    private void stream(CaptureRequest request, CaptureCallback callback, Handler handler) {
      Runnable frame =
          () -> {
            if (repeating != request || !isOpen) return;
            int index = streamed++;
            if (index % 2 == 0) deliver(index);
            if (lostResults > 0) lostResults--;
            else callback.onCaptureCompleted(this, request, result(index));
            if (index % 2 == 1) deliver(index);
            stream(request, callback, handler);
          };
      handler.postDelayed(frame, 32);
    }

    private void deliver(int index) {
      queue.add(image(index, ImageFormat.RAW_SENSOR));
      images.onImageAvailable(ImageReader.newInstance(1, 1, 0, room));
    }

    public int capture(CaptureRequest request, CaptureCallback callback, Handler handler) {
      checkOpen();
      focusLocked =
          canFocus && request.get(CaptureRequest.CONTROL_AF_TRIGGER) == CONTROL_AF_TRIGGER_START;
      if (callback != null)
        handler.post(() -> callback.onCaptureCompleted(this, request, result(0)));
      return 0;
    }

    /** Every other image comes before its result. */
    public int captureBurst(
        List<CaptureRequest> requests, CaptureCallback callback, Handler handler) {
      if (focusLocked != canFocus) throw new Error("the focus is not locked");
      if (!exposureLocked && !isSloppy) throw new Error("the exposure is not locked");
      if (room < requests.size()) throw new Error("the reader would hold the burst up");
      burst.addAll(requests);
      for (int i = 0; i < requests.size(); i++) {
        int index = i;
        CaptureRequest request = requests.get(i);
        if (i == failing) {
          CaptureFailure failure =
              new CaptureFailure(request, CaptureFailure.REASON_ERROR, false, 0, i);
          handler.postDelayed(() -> callback.onCaptureFailed(this, request, failure), 33 * i);
        } else if (i != vanishing) {
          handler.postDelayed(
              () -> callback.onCaptureCompleted(this, request, result(index)), 33 * i + 5);
          handler.postDelayed(() -> deliver(index), 33 * i + i % 2 * 10);
        }
      }
      return 0;
    }

    public CameraDevice getDevice() {
      return FakeCamera.this;
    }

    public void prepare(Surface surface) {}

    public void prepare(int count, Surface surface) {}

    public void tearDown(Surface surface) {}

    public int setRepeatingBurst(List<CaptureRequest> r, CaptureCallback c, Handler h) {
      return 0;
    }

    public void stopRepeating() {}

    public void abortCaptures() {}

    public boolean isReprocessable() {
      return false;
    }

    public Surface getInputSurface() {
      return null;
    }

    public void close() {}
  }

  public void createCaptureSession(
      List<Surface> outputs, CameraCaptureSession.StateCallback callback, Handler handler) {
    checkOpen();
    handler.post(() -> callback.onConfigured(new Session()));
  }

  public CaptureRequest.Builder createCaptureRequest(int template) {
    checkOpen();
    return new CaptureRequest.Builder(new CameraMetadataNative(), false, -1);
  }

  public void close() {
    isOpen = false;
  }

  private void checkOpen() {
    if (!isOpen) throw new Error("the camera is used after closing");
  }

  private static Rational rational(double value) {
    return new Rational((int) Math.round(value * 1e6), 1_000_000);
  }

  public String getId() {
    return "0";
  }

  public CaptureRequest.Builder createReprocessCaptureRequest(TotalCaptureResult r) {
    return null;
  }

  public void createCaptureSessionByOutputConfigurations(
      List<OutputConfiguration> o, CameraCaptureSession.StateCallback c, Handler h) {}

  public void createReprocessableCaptureSession(
      InputConfiguration i, List<Surface> o, CameraCaptureSession.StateCallback c, Handler h) {}

  public void createReprocessableCaptureSessionByConfigurations(
      InputConfiguration i,
      List<OutputConfiguration> o,
      CameraCaptureSession.StateCallback c,
      Handler h) {}

  public void createConstrainedHighSpeedCaptureSession(
      List<Surface> o, CameraCaptureSession.StateCallback c, Handler h) {}
}
