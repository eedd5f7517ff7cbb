package org.pocketburst.demo;

import android.Manifest;
import android.app.ActivityManager;
import android.app.Application;
import android.content.Context;
import android.content.pm.PackageManager;
import android.system.ErrnoException;
import android.system.Os;
import java.io.File;
import java.io.IOException;
import org.pocketburst.core.camera.Shooting;
import org.pocketburst.core.common.Rect;
import org.pocketburst.core.files.Streams;
import org.pocketburst.core.merge.Options;

/** What outlives the activities, and the burst among the assets. */
public final class App extends Application {
  static final String TAG = "pocketburst";

  private Darkroom darkroom;

  @Override
  public void onCreate() {
    super.onCreate();
    try {
      // Or ONNX Runtime makes an identifier for the phone and tries to report to Microsoft.
      Os.setenv("ORT_DISABLE_TELEMETRY", "1", true);
    } catch (ErrnoException error) {
      throw new IllegalStateException(error);
    }
    darkroom = new Darkroom(this);
  }

  static Darkroom darkroom(Context context) {
    return ((App) context.getApplicationContext()).darkroom;
  }

  static boolean mayUseCamera(Context context) {
    return context.checkSelfPermission(Manifest.permission.CAMERA)
        == PackageManager.PERMISSION_GRANTED;
  }

  /** The phone's, in bytes. */
  static long memory(Context context) {
    ActivityManager.MemoryInfo memory = new ActivityManager.MemoryInfo();
    context.getSystemService(ActivityManager.class).getMemoryInfo(memory);
    return memory.totalMem;
  }

  static Options options(Context context, Rect visible, double zoom) {
    return Shooting.options(visible, zoom, memory(context));
  }

  /** Copies the bundled burst to a folder, since frames are read from files. */
  static File sampleBurst(Context context) throws IOException {
    File folder = new File(context.getCacheDir(), "sample");
    for (String name : context.getAssets().list("burst")) {
      Streams.write(
          new File(folder, name),
          out -> Streams.copy(context.getAssets().open("burst/" + name), out));
    }
    return folder;
  }
}
