package org.pocketburst.demo;

import android.app.Activity;
import android.os.Bundle;
import android.view.View;
import android.widget.ProgressBar;
import android.widget.TextView;
import android.widget.Toast;

/** The darkroom's latest job: its progress, then one frame beside the merged photo. */
public final class ResultActivity extends Activity {
  private static final int SAVE_PHOTO = 1, SAVE_DNGS = 2;

  private final Runnable watcher = this::refresh;
  private Darkroom darkroom;
  private Job job;

  @Override
  protected void onCreate(Bundle state) {
    super.onCreate(state);
    darkroom = App.darkroom(this);
    job = darkroom.job;
    if (job == null) { // The process was killed. Finishing here skips onStart.
      finish();
      return;
    }
    setContentView(R.layout.result);
    findViewById(R.id.back).setOnClickListener(view -> finish());
    findViewById(R.id.cancel)
        .setOnClickListener(
            view -> {
              job.cancel();
              finish();
            });
    findViewById(R.id.save).setOnClickListener(view -> save(SAVE_PHOTO));
    findViewById(R.id.save_dngs).setOnClickListener(view -> save(SAVE_DNGS));
  }

  @Override
  protected void onStart() {
    super.onStart();
    darkroom.watchers.add(watcher);
    refresh();
  }

  @Override
  protected void onStop() {
    darkroom.watchers.remove(watcher);
    super.onStop();
  }

  private void save(int what) {
    if (!Gallery.isAllowed(this)) requestPermissions(new String[] {Gallery.PERMISSION}, what);
    else if (what == SAVE_PHOTO && job.photo == Job.Saving.NO) darkroom.savePhoto(job);
    else if (what == SAVE_DNGS && job.dngs == Job.Saving.NO) darkroom.saveDngs(job);
  }

  @Override
  public void onRequestPermissionsResult(int what, String[] permissions, int[] results) {
    if (job == null) return;
    if (Gallery.isAllowed(this)) save(what);
    else Toast.makeText(this, R.string.no_storage, Toast.LENGTH_LONG).show();
  }

  private void refresh() {
    boolean merging = job.merging;
    CompareView compare = (CompareView) findViewById(R.id.compare);
    compare.show(job);
    compare.setKeepScreenOn(merging);
    ProgressBar progress = (ProgressBar) findViewById(R.id.progress);
    progress.setVisibility(merging ? View.VISIBLE : View.INVISIBLE);
    progress.setIndeterminate(job.progress == 0);
    progress.setProgress(job.progress);
    ((TextView) findViewById(R.id.status)).setText(status(merging));
    findViewById(R.id.before).setVisibility(job.before == null ? View.INVISIBLE : View.VISIBLE);
    findViewById(R.id.after).setVisibility(job.after == null ? View.INVISIBLE : View.VISIBLE);
    findViewById(R.id.cancel).setVisibility(merging ? View.VISIBLE : View.GONE);
    // A burst that could not be merged can still be saved, to look into on a desktop.
    label(R.id.save, job.photo, R.string.save, !merging && job.after != null);
    label(R.id.save_dngs, job.dngs, R.string.save_dngs, !merging && job.frames > 0);
  }

  private String status(boolean merging) {
    if (merging) return getString(job.progress == 0 ? R.string.aligning : R.string.merging);
    if (job.after == null) return getString(R.string.failed, job.error);
    return getString(R.string.summary, job.frames, job.width, job.height, job.seconds);
  }

  private void label(int id, Job.Saving state, int offer, boolean possible) {
    TextView button = (TextView) findViewById(id);
    button.setVisibility(possible ? View.VISIBLE : View.GONE);
    button.setEnabled(state == Job.Saving.NO);
    button.setText(
        state == Job.Saving.NO
            ? offer
            : state == Job.Saving.DONE ? R.string.saved : R.string.saving);
  }
}
