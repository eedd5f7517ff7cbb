package org.pocketburst.demo;

import static android.Manifest.permission.CAMERA;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import android.app.Activity;
import android.app.ActivityManager;
import android.app.Application;
import android.app.Notification;
import android.content.Intent;
import android.graphics.Canvas;
import android.graphics.ImageFormat;
import android.graphics.Rect;
import android.graphics.SurfaceTexture;
import android.hardware.camera2.CaptureRequest;
import android.media.Image;
import android.os.Bundle;
import android.os.Environment;
import android.os.Looper;
import android.util.Size;
import android.view.MotionEvent;
import android.view.View;
import android.widget.TextView;
import java.io.File;
import java.io.FileOutputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.junit.Test;
import org.junit.runner.RunWith;
import org.pocketburst.android.Assets;
import org.pocketburst.android.Camera2;
import org.pocketburst.core.burst.Frame;
import org.pocketburst.core.common.Refusal;
import org.pocketburst.core.files.Dng;
import org.pocketburst.core.merge.Enhance;
import org.pocketburst.core.merge.Options;
import org.robolectric.Robolectric;
import org.robolectric.RobolectricTestRunner;
import org.robolectric.RuntimeEnvironment;
import org.robolectric.android.controller.ActivityController;
import org.robolectric.android.controller.ServiceController;
import org.robolectric.annotation.Config;
import org.robolectric.shadow.api.Shadow;
import org.robolectric.shadows.ShadowActivityManager;
import org.robolectric.shadows.ShadowApplication;
import org.robolectric.shadows.ShadowChoreographer;
import org.robolectric.shadows.ShadowLooper;
import org.robolectric.shadows.ShadowPendingIntent;
import org.robolectric.shadows.ShadowPowerManager;
import org.robolectric.shadows.ShadowService;
import org.robolectric.shadows.ShadowSystemClock;
import org.robolectric.shadows.ShadowToast;
import org.robolectric.util.ReflectionHelpers;

/**
 * Uses the app on Android 7's framework classes in a JVM, with a fake camera and no graphics. It
 * leaves the files that the app wrote in the working folder, for pytest to judge.
 */
@RunWith(RobolectricTestRunner.class)
@Config(
    sdk = 24,
    shadows = {
      Shadows.Metadata.class,
      Shadows.Traits.class,
      Shadows.Manager.class,
      Shadows.Streams.class,
      Shadows.Reader.class,
      Shadows.Target.class,
      Shadows.Creator.class
    })
public class AppTest {
  /** Milliseconds for the screen to draw, which holds up the main thread's other messages. */
  private static final int MOMENT = 40;

  private static final int STEP = 8;

  private Application app;
  private Darkroom darkroom;
  private List<Frame> frames;
  private ActivityController<CameraActivity> screen;

  /** One test, since the camera's thread would not outlive Robolectric's reset between two. */
  @Test
  public void use() throws Exception {
    ShadowChoreographer.setPaused(true); // Or an endless animation moves the clock on its own.
    app = RuntimeEnvironment.getApplication();
    darkroom = App.darkroom(app);
    frames = Dng.readBurst(App.sampleBurst(app));
    ActivityManager.MemoryInfo memory = new ActivityManager.MemoryInfo();
    memory.totalMem = 4_000_000_000L;
    Shadow.<ShadowActivityManager>extract(app.getSystemService(ActivityManager.class))
        .setMemoryInfo(memory);
    shadowOf(Camera.THREAD.getLooper()).pause();
    assertTrue(Robolectric.buildActivity(ResultActivity.class).create().get().isFinishing());
    withoutPermissionTheShutterReplaysTheSample();
    aZoomedBurstIsMergedAndSavedInTheBackground();
    theShutterTakesTheFramesFromBeforeIt();
    aRingThatIsNotSteadyGivesWayToABurst();
    aBracketIsShotAndMergedOnEachRuntime();
    theServiceIsInTheForegroundAndCancels();
    aFaultyCameraStillGivesAPhoto();
    leavingReleasesTheCamera();
    theBenchmarkWritesItsFiles();
    theLibraryMergesARingOfImages();
    theLibraryKnowsQuadBayerImages();
  }

  private void withoutPermissionTheShutterReplaysTheSample() throws Exception {
    FakeCamera camera = new FakeCamera(frames);
    screen = Robolectric.buildActivity(CameraActivity.class).setup();
    showPreview();
    assertFalse(camera.isOpen);
    assertEquals(app.getString(R.string.no_permission), text(screen.get(), R.id.message));
    Semaphore hold = new Semaphore(0);
    darkroom.thread.execute(hold::acquireUninterruptibly);
    click(screen.get(), R.id.shutter);
    ActivityController<ResultActivity> result = followToResult();
    assertEquals(app.getString(R.string.aligning), text(result.get(), R.id.status));
    result.pause().stop().destroy(); // A rotation.
    result = Robolectric.buildActivity(ResultActivity.class).setup();
    hold.release();
    finishWork();
    assertTrue(text(result.get(), R.id.status).startsWith("8 frames · 1200×800"));
    View compare = result.get().findViewById(R.id.compare);
    compare.layout(0, 0, 400, 600);
    for (int action :
        new int[] {MotionEvent.ACTION_DOWN, MotionEvent.ACTION_MOVE, MotionEvent.ACTION_UP}) {
      assertTrue(
          compare.dispatchTouchEvent(MotionEvent.obtain(0, 0, action, 200 + action, 300, 0)));
    }
    compare.draw(new Canvas());

    click(result.get(), R.id.save);
    assertEquals(Job.Saving.NO, darkroom.job.photo);
    shadowOf(app).grantPermissions(Gallery.PERMISSION);
    result.get().onRequestPermissionsResult(1, new String[] {Gallery.PERMISSION}, new int[1]);
    finishWork();
    assertEquals(app.getString(R.string.saved), text(result.get(), R.id.save));
    keep("sample.jpg");
    result.pause().stop().destroy();
  }

  private void aZoomedBurstIsMergedAndSavedInTheBackground() throws Exception {
    shadowOf(app).grantPermissions(CAMERA);
    FakeCamera camera = comeBack();
    click(screen.get(), R.id.zoom2);
    assertEquals(
        new Rect(75, 50, 225, 150), camera.repeating.get(CaptureRequest.SCALER_CROP_REGION));
    screen.get().onTap(10, 10, 0.5f, 0.5f);
    click(screen.get(), R.id.shutter);
    assertNotNull(camera.repeating.get(CaptureRequest.CONTROL_AF_REGIONS));
    assertEquals(8, camera.burst.size());
    for (CaptureRequest request : camera.burst) {
      assertTrue(request.get(CaptureRequest.CONTROL_AE_LOCK));
      assertTrue(request.get(CaptureRequest.CONTROL_AWB_LOCK));
      assertTrue(request.containsTarget(camera.raw));
    }
    assertFalse(camera.focusLocked || camera.exposureLocked);
    ActivityController<ResultActivity> result = followToResult().pause().stop();
    assertFalse(camera.isOpen);
    finishWork();
    assertEquals(
        KeepAlive.class.getName(),
        shadowOf(app).getNextStoppedService().getComponent().getClassName());
    keep("zoomed.jpg");
    click(result.restart().start().resume().get(), R.id.save_dngs);
    finishWork();
    File[] dngs = gallery().listFiles()[0].listFiles();
    assertEquals(8, dngs.length);
    assertEquals(2 * camera.size.getWidth() * camera.size.getHeight(), dngs[0].length());
    result.pause().stop().destroy();
  }

  private void theShutterTakesTheFramesFromBeforeIt() throws Exception {
    FakeCamera camera = comeBack(true);
    click(screen.get(), R.id.zoom2);
    while (camera.streamed % 8 != 0) pass(STEP); // The ring now holds the demo's frames in order.
    screen.get().findViewById(R.id.shutter).performClick();
    int before = camera.streamed;
    shadowOf(Camera.THREAD.getLooper()).idle();
    assertEquals(before, camera.streamed);
    assertEquals(0, camera.held);
    pass(MOMENT);
    assertTrue(camera.burst.isEmpty());
    ActivityController<ResultActivity> result = followToResult();
    assertEquals(0, camera.held);
    finishWork();
    Files.copy(darkroom.job.after.toPath(), new File("ring.jpg").toPath());
    click(result.get(), R.id.save_dngs);
    finishWork();
    assertEquals(Job.Saving.DONE, darkroom.job.dngs);
    for (int i = 0; i < 8; i++) {
      try (OutputStream out = new FileOutputStream("ring-" + i + ".raw")) {
        darkroom.job.shot.writeDng(i, out);
      }
    }
    result.pause().stop().destroy();
  }

  private void aRingThatIsNotSteadyGivesWayToABurst() throws Exception {
    for (boolean isScanning : new boolean[] {true, false}) {
      FakeCamera camera = comeBack(true);
      pass(400);
      camera.isScanning = isScanning;
      camera.lostResults = isScanning ? 0 : 5;
      pass(200);
      click(screen.get(), R.id.shutter);
      assertEquals(8, camera.burst.size());
      followToResult().pause().stop().destroy();
      finishWork();
      assertNull(darkroom.job.error);
      assertEquals(0, camera.held);
    }
  }

  private void aBracketIsShotAndMergedOnEachRuntime() throws Exception {
    FakeCamera camera = comeBack(true);
    click(screen.get(), R.id.bracket);
    click(screen.get(), R.id.backend);
    click(screen.get(), R.id.shutter);
    assertNull(camera.burst.get(5).get(CaptureRequest.SENSOR_EXPOSURE_TIME));
    long metered = Math.round(frames.get(0).seconds * 1e9);
    assertEquals(metered / 16, (long) camera.burst.get(7).get(CaptureRequest.SENSOR_EXPOSURE_TIME));
    followToResult().pause().stop().destroy();
    finishWork();
    assertNull(darkroom.job.error);
    Files.copy(darkroom.job.after.toPath(), new File("bracket.jpg").toPath());

    comeBack();
    click(screen.get(), R.id.bracket);
    for (Backend backend : new Backend[] {Backend.TFLITE, Backend.TFLITE_GPU}) {
      assertEquals(app.getString(backend.label), text(screen.get(), R.id.backend));
      click(screen.get(), R.id.sample);
      finishWork();
      if (backend == Backend.TFLITE)
        Files.copy(darkroom.job.after.toPath(), new File("tflite.jpg").toPath());
      click(screen.get(), R.id.backend);
    }
    assertTrue(darkroom.job.error, darkroom.job.error.contains("cannot load it: on the GPU"));
  }

  private void theServiceIsInTheForegroundAndCancels() throws Exception {
    Semaphore hold = new Semaphore(0);
    darkroom.thread.execute(hold::acquireUninterruptibly);
    click(screen.get(), R.id.sample);
    Intent start = shadowOf(app).getNextStartedService();
    assertEquals(KeepAlive.class.getName(), start.getComponent().getClassName());
    ServiceController<KeepAlive> service =
        Robolectric.buildService(KeepAlive.class, start).create().startCommand(0, 1);
    assertTrue(ShadowPowerManager.getLatestWakeLock().isHeld());
    Notification shown =
        Shadow.<ShadowService>extract(service.get()).getLastForegroundNotification();
    Intent cancel =
        Shadow.<ShadowPendingIntent>extract(shown.actions[0].actionIntent).getSavedIntent();
    service.get().onStartCommand(cancel, 0, 2);
    hold.release();
    followToResult().pause().stop().destroy();
    finishWork();
    assertEquals(app.getString(R.string.cancelled), darkroom.job.error);
    service.destroy();
    assertFalse(ShadowPowerManager.getLatestWakeLock().isHeld());
  }

  /** As in the README. */
  private void theLibraryMergesARingOfImages() throws Exception {
    FakeCamera camera = new FakeCamera(frames);
    Camera2 reader = new Camera2(camera.traits());
    for (int format :
        new int[] {ImageFormat.RAW_SENSOR, ImageFormat.RAW10, ImageFormat.YUV_420_888}) {
      try (Enhance ring = new Enhance(3, new Options())) {
        for (int i = 0; i < frames.size(); i++) {
          try (Image image = camera.image(i, format)) {
            ring.add(reader.frame(image, camera.result(i)));
          }
        }
        ring.write(new File(format + ".ppm"), Assets.bundle(app), (done, tiles) -> {});
      }
    }
  }

  private void theLibraryKnowsQuadBayerImages() {
    FakeCamera camera = new FakeCamera(frames);
    Image image = camera.image(0, ImageFormat.RAW10);
    assertFalse(new Camera2(camera.traits()).frame(image, camera.result(0)).isQuad);
    camera.binning = new Size(2, 2);
    assertTrue(new Camera2(camera.traits()).frame(image, camera.result(0)).isQuad);
    camera.binning = new Size(3, 3);
    assertThrows(Refusal.class, () -> new Camera2(camera.traits()).frame(image, camera.result(0)));
  }

  private void aFaultyCameraStillGivesAPhoto() throws Exception {
    FakeCamera camera = comeBack();
    camera.canFocus = false;
    camera.isSloppy = true;
    camera.failing = 2;
    camera.vanishing = 5;
    click(screen.get(), R.id.shutter);
    assertEquals(app.getString(R.string.hold_still), text(screen.get(), R.id.message));
    assertEquals(View.INVISIBLE, screen.get().findViewById(R.id.last).getVisibility());
    pass(7000);
    ActivityController<ResultActivity> result = followToResult();
    finishWork();
    assertTrue(text(result.get(), R.id.status).startsWith("6 frames · 600×400"));
    click(result.get(), R.id.save_dngs);
    finishWork();
    assertTrue(ShadowToast.getTextOfLatestToast().endsWith("not the sensor's size"));
    result.pause().stop().destroy();
  }

  private void leavingReleasesTheCamera() throws Exception {
    FakeCamera camera = comeBack();
    camera.client.onDisconnected(camera);
    pass(MOMENT);
    assertEquals(app.getString(R.string.camera_lost), text(screen.get(), R.id.message));
    screen.get().findViewById(R.id.remedy).performClick();
    screen.pause(); // Before it has opened.
    pass(MOMENT);
    assertFalse(camera.isOpen);

    screen.resume();
    pass(MOMENT);
    screen.get().findViewById(R.id.shutter).performClick();
    pass(100);
    screen.pause(); // In the middle of a burst.
    pass(6000);
    finishWork();
    assertFalse(camera.isOpen);
    assertNull(shadowOf(app).getNextStartedActivity());
    assertTrue(darkroom.job.frames < 8);
    assertEquals(Job.Saving.DONE, darkroom.job.photo);

    camera.hasRaw = false;
    screen.resume();
    pass(MOMENT);
    assertEquals(app.getString(R.string.no_raw), text(screen.get(), R.id.message));
  }

  private void theBenchmarkWritesItsFiles() throws Exception {
    File folder = app.getExternalFilesDir("benchmark");
    for (String scale : new String[] {"1", "3"}) {
      Intent intent = new Intent().putExtra("scale", scale).putExtra("runs", "1");
      Activity activity = Robolectric.buildActivity(BenchmarkActivity.class, intent).setup().get();
      finishWork();
      assertTrue(activity.isFinishing());
      for (File file : folder.listFiles())
        Files.copy(file.toPath(), new File(file.getName()).toPath());
    }

    BenchmarkActivity.started = false; // Android restores the activity in a new process.
    Activity restored =
        Robolectric.buildActivity(BenchmarkActivity.class).create(new Bundle()).get();
    finishWork();
    assertTrue(restored.isFinishing());
    String said = Files.readAllLines(new File(folder, "error.txt").toPath()).get(0);
    assertTrue(said.contains("killed"));
  }

  private FakeCamera comeBack() {
    return comeBack(false);
  }

  private FakeCamera comeBack(boolean isFast) {
    FakeCamera camera = new FakeCamera(frames);
    camera.isFast = isFast;
    screen.restart().start().resume();
    showPreview();
    assertTrue(camera.isOpen);
    return camera;
  }

  /** What a TextureView does when it first draws. */
  private void showPreview() {
    PreviewView view = (PreviewView) screen.get().findViewById(R.id.preview);
    ReflectionHelpers.setField(view, "mSurface", new SurfaceTexture(0));
    view.getSurfaceTextureListener().onSurfaceTextureAvailable(view.getSurfaceTexture(), 320, 480);
    pass(MOMENT);
  }

  private ActivityController<ResultActivity> followToResult() {
    Intent last = null;
    for (Intent next; (next = shadowOf(app).getNextStartedActivity()) != null; ) {
      if (next.getComponent() != null) last = next;
    }
    assertEquals(ResultActivity.class.getName(), last.getComponent().getClassName());
    screen.pause().stop();
    pass(MOMENT);
    return Robolectric.buildActivity(ResultActivity.class).setup();
  }

  private void click(Activity activity, int id) {
    assertEquals(View.VISIBLE, activity.findViewById(id).getVisibility());
    activity.findViewById(id).performClick();
    pass(500);
  }

  /** Runs the main and the camera's thread for some milliseconds of their clocks. */
  private void pass(int milliseconds) {
    for (int i = 0; i < milliseconds; i += STEP) {
      ShadowSystemClock.advanceBy(Duration.ofMillis(STEP));
      shadowOf(Camera.THREAD.getLooper()).idle();
      shadowOf(Looper.getMainLooper()).idle();
    }
  }

  private void finishWork() throws InterruptedException {
    Semaphore idle = new Semaphore(0);
    darkroom.thread.execute(idle::release);
    assertTrue(idle.tryAcquire(5, TimeUnit.MINUTES));
    pass(MOMENT);
  }

  // Robolectric's own shadowOf has overloads for classes that Android 7 lacks.
  private static ShadowApplication shadowOf(Application app) {
    return Shadow.extract(app);
  }

  private static ShadowLooper shadowOf(Looper looper) {
    return Shadow.extract(looper);
  }

  private static File gallery() {
    return new File(Environment.getExternalStorageDirectory(), Gallery.FOLDER);
  }

  /** Moves the gallery's only photo to the working folder. */
  private static void keep(String name) throws Exception {
    assertEquals(1, gallery().list().length);
    Files.move(gallery().listFiles()[0].toPath(), new File(name).toPath());
  }

  private static String text(Activity activity, int id) {
    return ((TextView) activity.findViewById(id)).getText().toString();
  }
}
