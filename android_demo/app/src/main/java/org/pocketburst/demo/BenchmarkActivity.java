package org.pocketburst.demo;

import android.app.Activity;
import android.content.Context;
import android.os.Build;
import android.os.Bundle;
import android.util.Log;
import android.view.Gravity;
import android.view.WindowManager.LayoutParams;
import android.widget.TextView;
import java.io.File;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import org.json.JSONException;
import org.pocketburst.core.common.Refusal;
import org.pocketburst.core.files.Streams;
import org.pocketburst.core.merge.Options;
import org.pocketburst.core.run.Benchmark;

/** Benchmark mode, as the README describes it. In front, the app may use the fast cores. */
public final class BenchmarkActivity extends Activity {
  private static final String[] EXTRAS = {
    "burst",
    "model",
    "runtime",
    "runs",
    "scale",
    "crop",
    "reference",
    "steps",
    "seed",
    "strength",
    "correct",
    "look",
    "exposure",
    "threads"
  };

  /** Whether this process has started a benchmark. */
  static boolean started;

  @Override
  protected void onCreate(Bundle state) {
    super.onCreate(state);
    getWindow()
        .addFlags(
            LayoutParams.FLAG_KEEP_SCREEN_ON
                | LayoutParams.FLAG_TURN_SCREEN_ON
                | LayoutParams.FLAG_SHOW_WHEN_LOCKED);
    TextView text = new TextView(this);
    text.setGravity(Gravity.CENTER);
    text.setText(R.string.benchmark);
    setContentView(text);
    if (state != null && started) return;
    started = true;

    Map<String, String> words = new HashMap<>();
    Bundle extras = getIntent().getExtras();
    for (String name : EXTRAS) {
      if (extras != null && extras.get(name) != null) words.put(name, extras.get(name).toString());
    }
    Context app = getApplicationContext();
    App.darkroom(app)
        .thread
        .execute(
            () -> {
              report(app, words, /* killed= */ state != null);
              runOnUiThread(this::finish);
            });
  }

  private static void report(Context context, Map<String, String> words, boolean killed) {
    File folder = context.getExternalFilesDir("benchmark");
    if (folder == null) {
      Log.e(App.TAG, "shared storage is not available");
      return;
    }
    File photo = new File(folder, "photo.jpg"), json = new File(folder, "profile.json");
    File message = new File(folder, "error.txt");
    for (File stale : new File[] {json, message, photo}) stale.delete();
    try {
      Refusal.unless(!killed, "the system killed the app, perhaps for lack of memory");
      String burst = words.remove("burst"), model = words.remove("model");
      String runtime = words.remove("runtime");
      Backend backend = runtime == null ? Backend.ONNX : Backend.named(runtime);
      new Benchmark(
              Build.MANUFACTURER + " " + Build.MODEL,
              "Android " + Build.VERSION.RELEASE,
              Build.SUPPORTED_ABIS[0],
              words.remove("runs"))
          .run(
              burst == null ? App.sampleBurst(context) : new File(burst),
              backend.bundle(context, model == null ? null : new File(model)),
              Options.parse(words),
              photo,
              json);
    } catch (IOException
        | JSONException
        | RuntimeException
        | OutOfMemoryError
        | LinkageError error) {
      Log.e(App.TAG, "the benchmark failed", error);
      try {
        Streams.write(message, Refusal.describe(error));
      } catch (IOException | Refusal unwritable) {
        Log.e(App.TAG, "cannot write " + message, unwritable);
      }
    }
  }
}
