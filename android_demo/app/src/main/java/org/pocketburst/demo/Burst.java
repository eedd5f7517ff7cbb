package org.pocketburst.demo;

import android.hardware.camera2.CameraAccessException;
import android.hardware.camera2.CameraCaptureSession;
import android.hardware.camera2.CameraCharacteristics;
import android.hardware.camera2.CaptureFailure;
import android.hardware.camera2.CaptureRequest;
import android.hardware.camera2.CaptureResult;
import android.hardware.camera2.TotalCaptureResult;
import android.media.Image;
import android.media.ImageReader;
import android.view.Surface;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.pocketburst.core.camera.Pairing;

/** A shot that the ring cannot give, on the camera's thread: lock settings, then take frames. */
final class Burst extends CameraCaptureSession.CaptureCallback {
  /** How long to wait for focus and exposure to settle, for the locks, and for each frame. */
  private static final int SETTLE_MS = 1500, LOCK_MS = 1000, FRAME_MS = 4000;

  /** A bracket ends with frames that are so many stops darker, to hold the highlights. */
  private static final int[] BRACKET = {2, 4};

  private enum State {
    TRIGGERED,
    SETTLING,
    LOCKING,
    SHOOTING,
    ENDED
  }

  /** Tags of the requests. */
  private enum Purpose {
    TRIGGER,
    LOCK,
    FRAME
  }

  private final Camera camera;
  private final int orientation;
  private final Pairing<ByteBuffer, CaptureResult> frames;
  private final Runnable timeout;
  private final boolean isBracket;
  private CaptureResult metered;
  private State state = State.TRIGGERED;

  Burst(Camera camera, int orientation, boolean isBracket) {
    this.isBracket = isBracket;
    this.camera = camera;
    this.orientation = orientation;
    frames = new Pairing<>(camera.sensor.frames());
    timeout =
        () ->
            camera.attempt(
                () -> {
                  if (state == State.SHOOTING) camera.finishBurst();
                  else if (state == State.LOCKING) shoot();
                  else lock();
                });
  }

  void start() throws CameraAccessException {
    CaptureRequest.Builder request = camera.request();
    camera.session.setRepeatingRequest(request.build(), this, Camera.THREAD);
    // In continuous mode this holds the lens once any scan has ended, until it is cancelled.
    if (camera.sensor.focuses) {
      request.set(CaptureRequest.CONTROL_AF_TRIGGER, CaptureRequest.CONTROL_AF_TRIGGER_START);
    }
    request.setTag(Purpose.TRIGGER);
    camera.session.capture(request.build(), this, Camera.THREAD);
    expectWithin(SETTLE_MS);
  }

  /** The frames so far, or null if there is none. */
  Shot end() {
    state = State.ENDED;
    Camera.THREAD.removeCallbacks(timeout);
    if (frames.timestamps().isEmpty()) return null;
    return Shot.captured(camera.sensor, frames, camera.zoom, orientation);
  }

  /** Takes the reader's next image, which is dropped if `burst` is null. */
  static void receive(ImageReader reader, Burst burst) throws IOException, CameraAccessException {
    try (Image image = reader.acquireNextImage()) {
      if (image == null || burst == null || burst.state != State.SHOOTING) return;
      burst.frames.addImage(image.getTimestamp(), burst.camera.store(image));
    }
    burst.advance();
  }

  @Override
  public void onCaptureCompleted(
      CameraCaptureSession session, CaptureRequest request, TotalCaptureResult result) {
    camera.attempt(
        () -> {
          metered = result;
          if (request.getTag() == Purpose.TRIGGER && state == State.TRIGGERED)
            state = State.SETTLING;
          if (state == State.SETTLING && isSettled(result)) {
            lock();
          } else if (request.getTag() == Purpose.LOCK && state == State.LOCKING) {
            if (isLocked(result)) shoot();
          } else if (request.getTag() == Purpose.FRAME && state == State.SHOOTING) {
            frames.addResult(result.get(CaptureResult.SENSOR_TIMESTAMP), result);
            advance();
          }
        });
  }

  @Override
  public void onCaptureFailed(
      CameraCaptureSession session, CaptureRequest request, CaptureFailure failure) {
    lose(request, failure.getFrameNumber());
  }

  @Override
  public void onCaptureBufferLost(
      CameraCaptureSession session, CaptureRequest request, Surface target, long frameNumber) {
    if (target == camera.reader.getSurface()) lose(request, frameNumber);
  }

  private void lose(CaptureRequest request, long frameNumber) {
    if (request.getTag() != Purpose.FRAME || state != State.SHOOTING) return;
    frames.lose(frameNumber);
    camera.attempt(this::advance);
  }

  private boolean isSettled(CaptureResult result) {
    Integer focus = result.get(CaptureResult.CONTROL_AF_STATE);
    Integer exposure = result.get(CaptureResult.CONTROL_AE_STATE);
    boolean held =
        !camera.sensor.focuses
            || focus == null
            || focus == CaptureResult.CONTROL_AF_STATE_FOCUSED_LOCKED
            || focus == CaptureResult.CONTROL_AF_STATE_NOT_FOCUSED_LOCKED;
    return held && (exposure == null || exposure != CaptureResult.CONTROL_AE_STATE_SEARCHING);
  }

  private boolean isLocked(CaptureResult result) {
    return holds(
            CameraCharacteristics.CONTROL_AE_LOCK_AVAILABLE,
            result.get(CaptureResult.CONTROL_AE_STATE),
            CaptureResult.CONTROL_AE_STATE_LOCKED)
        && holds(
            CameraCharacteristics.CONTROL_AWB_LOCK_AVAILABLE,
            result.get(CaptureResult.CONTROL_AWB_STATE),
            CaptureResult.CONTROL_AWB_STATE_LOCKED);
  }

  /** There is no use in waiting for a lock that the camera lacks, or does not report on. */
  private boolean holds(CameraCharacteristics.Key<Boolean> lock, Integer reported, int locked) {
    return reported == null
        || reported == locked
        || !Boolean.TRUE.equals(camera.sensor.traits.get(lock));
  }

  /** A camera may take some frames to apply a setting, so the preview locks ahead of the burst. */
  private void lock() throws CameraAccessException {
    state = State.LOCKING;
    camera.session.setRepeatingRequest(locked(Purpose.LOCK).build(), this, Camera.THREAD);
    expectWithin(LOCK_MS);
  }

  private CaptureRequest.Builder locked(Purpose purpose) throws CameraAccessException {
    CaptureRequest.Builder request = camera.request();
    request.set(CaptureRequest.CONTROL_AE_LOCK, true);
    request.set(CaptureRequest.CONTROL_AWB_LOCK, true);
    request.setTag(purpose);
    return request;
  }

  private void shoot() throws CameraAccessException {
    state = State.SHOOTING;
    CaptureRequest.Builder request = locked(Purpose.FRAME);
    request.addTarget(camera.reader.getSurface());
    List<CaptureRequest> requests = new ArrayList<>();
    int count = camera.sensor.frames();
    // At least three frames stay at the metered exposure, so that one of those leads.
    int darker = isBracket && metered != null ? Math.min(BRACKET.length, count - 3) : 0;
    for (int i = 0; i < count - darker; i++) requests.add(request.build());
    for (int i = 0; i < darker; i++) {
      camera.sensor.reader.darken(request, metered, BRACKET[i]);
      requests.add(request.build());
    }
    camera.session.captureBurst(requests, this, Camera.THREAD);
    expectWithin(FRAME_MS);
  }

  private void advance() throws CameraAccessException {
    if (frames.isComplete()) camera.finishBurst();
    else expectWithin(FRAME_MS);
  }

  private void expectWithin(int milliseconds) {
    Camera.THREAD.removeCallbacks(timeout);
    Camera.THREAD.postDelayed(timeout, milliseconds);
  }
}
