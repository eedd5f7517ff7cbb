package org.pocketburst.demo;

import android.content.Context;
import android.content.Intent;
import android.os.Handler;
import android.os.Looper;
import android.util.Log;
import android.widget.Toast;
import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CancellationException;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import org.pocketburst.core.camera.Viewfinder;
import org.pocketburst.core.common.Refusal;
import org.pocketburst.core.files.Streams;
import org.pocketburst.core.merge.Enhance;

/**
 * Merges and saves, one task at a time. It belongs to the process, so its work goes on while
 * activities come and go. Call it on the main thread.
 */
final class Darkroom {
  private interface Task {
    void run() throws IOException;
  }

  final Executor thread = Executors.newSingleThreadExecutor();

  /** Run on the main thread whenever `job` has changed. */
  final List<Runnable> watchers = new ArrayList<>();

  /** The latest, or null. */
  Job job;

  /** For the next job. */
  Backend backend = Backend.ONNX;

  private final Context context;
  private final Handler main = new Handler(Looper.getMainLooper());
  private int pending;

  Darkroom(Context context) {
    this.context = context;
  }

  /** With `keep`, the photo then goes to the gallery if the app may write there. */
  void develop(Shot shot, boolean keep) {
    Job next = job = new Job(shot, backend);
    submit(
        () -> {
          try {
            merge(next);
          } catch (CancellationException cancelled) {
            next.error = context.getString(R.string.cancelled);
          } catch (IOException | RuntimeException | OutOfMemoryError | LinkageError error) {
            Log.w(App.TAG, "the merge failed", error);
            next.error = Refusal.describe(error);
          }
          next.merging = false;
          if (keep && next.after != null && Gallery.isAllowed(context)) writePhoto(next);
        });
  }

  boolean isIdle() {
    return pending == 0;
  }

  void savePhoto(Job done) {
    done.photo = Job.Saving.UNDER_WAY;
    submit(() -> writePhoto(done));
  }

  void saveDngs(Job done) {
    done.dngs = Job.Saving.UNDER_WAY;
    submit(
        () -> {
          Job.Saving outcome = Job.Saving.NO;
          try {
            for (int i = 0; i < done.frames; i++) {
              int frame = i;
              Gallery.save(
                  context,
                  name(done) + "/",
                  String.format(Locale.US, "frame_%02d.dng", i),
                  "image/x-adobe-dng",
                  out -> done.shot.writeDng(frame, out));
            }
            outcome = Job.Saving.DONE;
            toast(context.getString(R.string.saved_to, Gallery.FOLDER + name(done)));
          } finally {
            done.dngs = outcome;
          }
        });
  }

  private void merge(Job job) throws IOException {
    File folder = new File(context.getCacheDir(), "photos");
    File[] earlier = folder.listFiles();
    for (int i = 0; earlier != null && i < earlier.length; i++) earlier[i].delete();
    Runtime.getRuntime().gc(); // Only a collection unmaps the last burst.

    long start = System.nanoTime();
    job.frames = job.shot.count();
    File before = new File(folder, start + "-before.jpg"), after = new File(folder, start + ".jpg");
    try (Enhance merge = job.shot.open(context)) {
      job.merge = merge;
      if (job.cancelled) merge.cancel();
      job.width = merge.region().width * merge.options.scale;
      job.height = merge.region().height * merge.options.scale;
      job.turn = Viewfinder.degrees(merge.reference().orientation);
      merge.writeSingleFrame(before);
      job.before = before;
      announce();
      merge.write(
          after,
          job.backend.bundle(context, null),
          (done, tiles) -> {
            job.progress = 1000 * done / tiles;
            announce();
          });
    }
    job.seconds = (System.nanoTime() - start) / 1e9;
    job.after = after;
  }

  private void writePhoto(Job done) throws IOException {
    Job.Saving outcome = Job.Saving.NO;
    done.photo = Job.Saving.UNDER_WAY;
    announce();
    try {
      Gallery.save(
          context,
          "",
          name(done) + ".jpg",
          "image/jpeg",
          out -> Streams.copy(new FileInputStream(done.after), out));
      outcome = Job.Saving.DONE;
    } finally {
      done.photo = outcome;
    }
  }

  private void submit(Task task) {
    Intent service = new Intent(context, KeepAlive.class);
    pending++;
    try {
      context.startService(service);
    } catch (IllegalStateException inBackground) {
      Log.i(App.TAG, "working without the service", inBackground);
    }
    announce();
    thread.execute(
        () -> {
          try {
            task.run();
          } catch (IOException | RuntimeException error) {
            Log.w(App.TAG, "saving failed", error);
            toast(context.getString(R.string.not_saved, Refusal.describe(error)));
          }
          announce();
          main.post(
              () -> {
                if (--pending == 0) context.stopService(service);
              });
        });
  }

  private void announce() {
    main.post(
        () -> {
          for (Runnable watcher : new ArrayList<>(watchers)) watcher.run();
        });
  }

  private void toast(String text) {
    main.post(() -> Toast.makeText(context, text, Toast.LENGTH_LONG).show());
  }

  private static String name(Job job) {
    return job.shot.time("yyyyMMdd_HHmmss_SSS");
  }
}
