package org.pocketburst.demo;

import android.hardware.camera2.CameraAccessException;
import android.hardware.camera2.CameraCaptureSession;
import android.hardware.camera2.CaptureRequest;
import android.hardware.camera2.CaptureResult;
import android.hardware.camera2.TotalCaptureResult;
import android.media.Image;
import android.media.ImageReader;
import android.util.Log;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;
import java.util.concurrent.FutureTask;
import java.util.function.Consumer;
import org.pocketburst.core.camera.Shooting;
import org.pocketburst.core.common.Refusal;
import org.pocketburst.core.merge.Enhance;

/**
 * Zero shutter lag, on the camera's thread: the preview's RAW frames go into a ring as they arrive,
 * and the shutter takes those that are there.
 */
final class Ring extends CameraCaptureSession.CaptureCallback {
  /** `acquireLatestImage` needs two free buffers. */
  private static final int WAITING_IMAGES = Shooting.SPARE_BUFFERS - 2, WAITING_RESULTS = 8;

  private final Camera camera;
  private final int size;

  /** By timestamp. Either half of a frame may come first, or never. */
  private final TreeMap<Long, Image> waitingImages = new TreeMap<>();

  private final TreeMap<Long, CaptureResult> waitingResults = new TreeMap<>();

  /** Of the ring's frames. Only saving DNGs needs them. */
  private final List<Image> images = new ArrayList<>();

  private final List<CaptureResult> results = new ArrayList<>();

  /** Null once it is closed or taken. */
  private Enhance merge;

  /** How many of the latest frames have their focus and exposure settled. */
  private int steady;

  Ring(Camera camera) {
    this.camera = camera;
    size = camera.sensor.frames();
    merge = new Enhance(size, App.options(camera.context, camera.sensor.visible(), camera.zoom));
  }

  boolean isReady() {
    return steady >= size;
  }

  /** Hands over the frames, and only then stores their images, so that the merge need not wait. */
  void take(int orientation, Consumer<Shot> darkroom) {
    FutureTask<List<ByteBuffer>> stored = new FutureTask<>(this::store);
    darkroom.accept(Shot.recorded(camera.sensor, merge, results, stored, orientation));
    merge = null;
    stored.run();
  }

  private List<ByteBuffer> store() throws IOException {
    List<ByteBuffer> copies = new ArrayList<>();
    for (Image image : images) copies.add(camera.store(image));
    return copies;
  }

  void close() {
    if (merge != null) merge.close();
    merge = null;
    for (Image image : images) image.close();
    for (Image image : waitingImages.values()) image.close();
  }

  /** If this thread has fallen behind, it skips frames, or the preview would stall. */
  void receive(ImageReader reader) throws CameraAccessException {
    Image image = reader.acquireLatestImage();
    if (image == null) return;
    waitingImages.put(image.getTimestamp(), image);
    pair(image.getTimestamp());
  }

  @Override
  public void onCaptureCompleted(
      CameraCaptureSession session, CaptureRequest request, TotalCaptureResult result) {
    Long timestamp = result.get(CaptureResult.SENSOR_TIMESTAMP);
    if (merge == null || timestamp == null) return;
    waitingResults.put(timestamp, result);
    camera.attempt(() -> pair(timestamp));
  }

  private void pair(long timestamp) throws CameraAccessException {
    if (waitingImages.containsKey(timestamp) && waitingResults.containsKey(timestamp)) {
      for (Image unpaired : waitingImages.headMap(timestamp).values()) unpaired.close();
      waitingImages.headMap(timestamp).clear();
      waitingResults.headMap(timestamp).clear();
      add(waitingImages.remove(timestamp), waitingResults.remove(timestamp));
    } else if (waitingImages.size() > WAITING_IMAGES) {
      waitingImages.pollFirstEntry().getValue().close();
      steady = 0; // The ring no longer shows the present.
    } else if (waitingResults.size() > WAITING_RESULTS) {
      waitingResults.pollFirstEntry();
      steady = 0;
    }
  }

  private void add(Image image, CaptureResult result) throws CameraAccessException {
    images.add(image);
    results.add(result);
    if (images.size() > size) {
      images.remove(0).close();
      results.remove(0);
    }
    try {
      merge.add(camera.sensor.reader.frame(image, result));
      steady = isSettled(result) ? Math.min(steady + 1, size) : 0;
    } catch (Refusal | OutOfMemoryError error) {
      Log.w(App.TAG, "shooting without zero shutter lag", error);
      camera.abandonRing();
    }
  }

  private static boolean isSettled(CaptureResult result) {
    int focus = (int) Sensor.number(result.get(CaptureResult.CONTROL_AF_STATE), -1);
    int exposure = (int) Sensor.number(result.get(CaptureResult.CONTROL_AE_STATE), -1);
    return focus != CaptureResult.CONTROL_AF_STATE_PASSIVE_SCAN
        && focus != CaptureResult.CONTROL_AF_STATE_ACTIVE_SCAN
        && exposure != CaptureResult.CONTROL_AE_STATE_SEARCHING;
  }
}
