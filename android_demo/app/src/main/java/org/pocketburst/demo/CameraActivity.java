package org.pocketburst.demo;

import android.Manifest;
import android.app.Activity;
import android.content.Intent;
import android.graphics.SurfaceTexture;
import android.net.Uri;
import android.os.Bundle;
import android.provider.Settings;
import android.view.HapticFeedbackConstants;
import android.view.KeyEvent;
import android.view.OrientationEventListener;
import android.view.TextureView;
import android.view.View;
import android.view.ViewGroup;
import android.widget.TextView;
import android.widget.Toast;
import org.pocketburst.core.camera.Viewfinder;

/** The viewfinder. Without a camera that it can use, its shutter replays the bundled burst. */
public final class CameraActivity extends Activity
    implements Camera.Listener, PreviewView.Listener, TextureView.SurfaceTextureListener {
  private static final int[] ZOOM_BUTTONS = {R.id.zoom1, R.id.zoom2, R.id.zoom4};
  private static final int[] TURNING = {
    R.id.zoom1, R.id.zoom2, R.id.zoom4, R.id.sample, R.id.last, R.id.bracket, R.id.backend
  };

  private final Runnable watcher = this::refresh;
  private Darkroom darkroom;
  private PreviewView preview;
  private OrientationEventListener tilt;
  private Camera camera;

  /** Null unless the preview runs. */
  private Sensor sensor;

  /** The string resource that says why there is no camera, or 0. */
  private int problem;

  /** Degrees by which the phone is turned clockwise. */
  private int held;

  private float zoom = 1;
  private boolean resumed, shooting, brackets;

  @Override
  protected void onCreate(Bundle state) {
    super.onCreate(state);
    setContentView(R.layout.camera);
    darkroom = App.darkroom(this);
    preview = (PreviewView) findViewById(R.id.preview);
    preview.listener = this;
    preview.setSurfaceTextureListener(this);
    findViewById(R.id.shutter).setOnClickListener(view -> shoot(problem != 0));
    findViewById(R.id.sample).setOnClickListener(view -> shoot(true));
    findViewById(R.id.last).setOnClickListener(view -> onShot());
    findViewById(R.id.remedy).setOnClickListener(view -> remedy());
    findViewById(R.id.bracket)
        .setOnClickListener(
            view -> {
              brackets = !brackets;
              refresh();
            });
    findViewById(R.id.backend)
        .setOnClickListener(
            view -> {
              darkroom.backend = darkroom.backend.next();
              refresh();
            });
    show(R.id.backend, Backend.hasChoice(this));
    for (int i = 0; i < ZOOM_BUTTONS.length; i++) {
      int factor = 1 << i;
      findViewById(ZOOM_BUTTONS[i]).setOnClickListener(view -> setZoom(factor));
    }
    tilt =
        new OrientationEventListener(this) {
          @Override
          public void onOrientationChanged(int angle) {
            hold(Viewfinder.held(held, angle));
          }
        };
    brackets = state != null && state.getBoolean("brackets");
    if (state != null) zoom = state.getFloat("zoom", 1);
    else if (!App.mayUseCamera(this)) askPermission();
  }

  @Override
  protected void onSaveInstanceState(Bundle state) {
    super.onSaveInstanceState(state);
    state.putBoolean("brackets", brackets);
    state.putFloat("zoom", zoom);
  }

  /**
   * A TextureView resets its texture's size when it next draws after being hidden, which would race
   * with the camera's setting up. One that is attached anew reports its texture after that.
   */
  @Override
  protected void onStart() {
    super.onStart();
    if (preview.getParent() == null) ((ViewGroup) findViewById(R.id.screen)).addView(preview, 0);
  }

  @Override
  protected void onStop() {
    ((ViewGroup) findViewById(R.id.screen)).removeView(preview);
    super.onStop();
  }

  /** This also follows the permission dialog. */
  @Override
  protected void onResume() {
    super.onResume();
    resumed = true;
    darkroom.watchers.add(watcher);
    tilt.enable();
    open();
  }

  @Override
  protected void onPause() {
    resumed = false;
    darkroom.watchers.remove(watcher);
    tilt.disable();
    close();
    super.onPause();
  }

  private void open() {
    problem = App.mayUseCamera(this) ? 0 : R.string.no_permission;
    if (problem == 0 && resumed && camera == null && preview.isAvailable()) {
      camera = new Camera(this, preview.getSurfaceTexture(), this);
    }
    refresh();
  }

  private void close() {
    if (camera != null) camera.close();
    camera = null;
    sensor = null;
    shooting = false;
  }

  private void askPermission() {
    String wanted = Manifest.permission.CAMERA;
    requestPermissions(
        Gallery.isAllowed(this) ? new String[] {wanted} : new String[] {wanted, Gallery.PERMISSION},
        0);
  }

  private void remedy() {
    if (problem != R.string.no_permission) {
      open();
    } else if (shouldShowRequestPermissionRationale(Manifest.permission.CAMERA)) {
      askPermission();
    } else { // Android would not show its dialog again.
      Uri app = Uri.fromParts("package", getPackageName(), null);
      startActivity(new Intent(Settings.ACTION_APPLICATION_DETAILS_SETTINGS, app));
    }
  }

  private void shoot(boolean sample) {
    if (shooting || !sample && sensor == null) return;
    if (darkroom.job != null && darkroom.job.merging) {
      Toast.makeText(this, R.string.busy, Toast.LENGTH_SHORT).show();
    } else if (sample) {
      darkroom.develop(Shot.sample(this), false);
      onShot();
    } else {
      shooting = true;
      preview.performHapticFeedback(HapticFeedbackConstants.VIRTUAL_KEY);
      camera.shoot(held, brackets && sensor.reader.canBracket());
      refresh();
    }
  }

  private void setZoom(float factor) {
    if (sensor == null || shooting) return;
    zoom = Math.max(1, Math.min(factor, sensor.maxZoom));
    camera.setZoom(zoom);
    refresh();
  }

  /** The screen stays put, as in other camera apps, and only the labels turn. */
  private void hold(int degrees) {
    if (degrees == held) return;
    held = degrees;
    int turn = 180 - Math.floorMod(held + preview.screenTurn() + 180, 360);
    for (int id : TURNING) findViewById(id).animate().rotation(turn);
    preview.fit();
  }

  private void refresh() {
    int text = shooting ? R.string.hold_still : problem;
    if (text != 0) ((TextView) findViewById(R.id.message)).setText(text);
    show(R.id.message, text != 0);
    ((TextView) findViewById(R.id.remedy))
        .setText(problem == R.string.no_permission ? R.string.allow : R.string.retry);
    findViewById(R.id.remedy)
        .setVisibility(problem == 0 || problem == R.string.no_raw ? View.GONE : View.VISIBLE);
    show(R.id.bracket, sensor != null && sensor.reader.canBracket());
    findViewById(R.id.bracket).setSelected(brackets);
    ((TextView) findViewById(R.id.backend)).setText(darkroom.backend.label);
    show(R.id.working, shooting || darkroom.job != null && darkroom.job.merging);
    show(R.id.last, darkroom.job != null && !shooting); // The new burst deletes its files.
    for (int i = 0; i < ZOOM_BUTTONS.length; i++) {
      TextView button = (TextView) findViewById(ZOOM_BUTTONS[i]);
      int factor = 1 << i;
      boolean current = zoom >= factor && (zoom < 2 * factor || i == ZOOM_BUTTONS.length - 1);
      button.setSelected(current);
      button.setText(current ? getString(R.string.zoom, zoom) : String.valueOf(factor));
      show(ZOOM_BUTTONS[i], sensor != null && factor <= sensor.maxZoom);
    }
  }

  private void show(int id, boolean visible) {
    findViewById(id).setVisibility(visible ? View.VISIBLE : View.INVISIBLE);
  }

  @Override
  public void onPreview(Sensor opened) {
    sensor = opened;
    preview.show(sensor);
    setZoom(zoom);
  }

  @Override
  public void onShot() {
    shooting = false;
    startActivity(new Intent(this, ResultActivity.class));
  }

  @Override
  public void onFailure(int message) {
    close();
    problem = message;
    refresh();
  }

  @Override
  public void onPinch(float factor) {
    setZoom(zoom * factor);
  }

  @Override
  public void onTap(float viewX, float viewY, float x, float y) {
    if (sensor == null || shooting) return;
    camera.meter(x, y);
    View ring = findViewById(R.id.ring);
    ring.animate().cancel();
    ring.setX(viewX - ring.getWidth() / 2f);
    ring.setY(viewY - ring.getHeight() / 2f);
    ring.setAlpha(1);
    ring.animate().alpha(0).setStartDelay(800);
  }

  @Override
  public boolean onKeyDown(int code, KeyEvent event) {
    boolean shutter =
        code == KeyEvent.KEYCODE_VOLUME_DOWN
            || code == KeyEvent.KEYCODE_VOLUME_UP
            || code == KeyEvent.KEYCODE_CAMERA;
    if (!shutter || sensor == null) return super.onKeyDown(code, event);
    if (event.getRepeatCount() == 0) shoot(false);
    return true;
  }

  @Override
  public void onSurfaceTextureAvailable(SurfaceTexture texture, int width, int height) {
    open();
  }

  @Override
  public void onSurfaceTextureSizeChanged(SurfaceTexture texture, int width, int height) {
    preview.fit();
  }

  /** The camera may still be drawing, so its thread releases the texture once it has closed. */
  @Override
  public boolean onSurfaceTextureDestroyed(SurfaceTexture texture) {
    close();
    Camera.THREAD.post(texture::release);
    return false;
  }

  @Override
  public void onSurfaceTextureUpdated(SurfaceTexture texture) {}
}
