package org.pocketburst.demo;

import android.app.Notification;
import android.app.NotificationManager;
import android.app.PendingIntent;
import android.app.Service;
import android.content.Context;
import android.content.Intent;
import android.os.Build;
import android.os.IBinder;
import android.os.PowerManager;
import android.util.Log;

/** A foreground service that runs while the darkroom works, so that a merge survives leaving. */
public final class KeepAlive extends Service {
  static final String CANCEL = "cancel";
  private static final String CHANNEL = "darkroom";
  private static final int NOTIFICATION = 1, LONGEST_MS = 600_000;

  private PowerManager.WakeLock awake;

  @Override
  public void onCreate() {
    awake =
        getSystemService(PowerManager.class)
            .newWakeLock(PowerManager.PARTIAL_WAKE_LOCK, App.TAG + ":darkroom");
    awake.acquire(LONGEST_MS); // Or the processor sleeps when the screen does.
  }

  @Override
  public int onStartCommand(Intent intent, int flags, int id) {
    if (CANCEL.equals(intent.getAction())) {
      Darkroom darkroom = App.darkroom(this);
      if (darkroom.job != null) darkroom.job.cancel();
      if (darkroom.isIdle()) stopSelf(id);
      return START_NOT_STICKY;
    }
    try {
      startForeground(NOTIFICATION, notification());
    } catch (IllegalStateException | ReflectiveOperationException refused) {
      Log.w(App.TAG, "working without a foreground service", refused);
    }
    return START_NOT_STICKY;
  }

  private Notification notification() throws ReflectiveOperationException {
    int fixed = PendingIntent.FLAG_IMMUTABLE;
    Intent show = new Intent(this, ResultActivity.class);
    Intent cancel = new Intent(this, KeepAlive.class).setAction(CANCEL);
    return builder()
        .setSmallIcon(R.drawable.frames)
        .setContentTitle(getString(R.string.working))
        .setProgress(0, 0, true)
        .setContentIntent(PendingIntent.getActivity(this, 0, show, fixed))
        .addAction(0, getString(R.string.cancel), PendingIntent.getService(this, 0, cancel, fixed))
        .build();
  }

  /** From Android 8 it needs a channel, which the API of level 24 can reach only by reflection. */
  private Notification.Builder builder() throws ReflectiveOperationException {
    if (Build.VERSION.SDK_INT < 26) return new Notification.Builder(this);
    Class<?> type = Class.forName("android.app.NotificationChannel");
    Object channel =
        type.getConstructor(String.class, CharSequence.class, int.class)
            .newInstance(CHANNEL, getString(R.string.working), NotificationManager.IMPORTANCE_LOW);
    NotificationManager.class
        .getMethod("createNotificationChannel", type)
        .invoke(getSystemService(NotificationManager.class), channel);
    return Notification.Builder.class
        .getConstructor(Context.class, String.class)
        .newInstance(this, CHANNEL);
  }

  @Override
  public void onDestroy() {
    if (awake.isHeld()) awake.release();
  }

  @Override
  public IBinder onBind(Intent intent) {
    return null;
  }
}
