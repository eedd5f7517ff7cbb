package org.pocketburst.demo;

import android.content.Context;
import android.hardware.camera2.CaptureResult;
import android.hardware.camera2.DngCreator;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.text.SimpleDateFormat;
import java.util.ArrayList;
import java.util.Date;
import java.util.List;
import java.util.Locale;
import org.pocketburst.core.burst.Frame;
import org.pocketburst.core.camera.Pairing;
import org.pocketburst.core.files.Dng;
import org.pocketburst.core.files.Streams;

/** A burst, shot or replayed. Its methods do I/O, so they are for the darkroom's thread. */
abstract class Shot {
  final double zoom;
  private final Date time = new Date();

  private Shot(double zoom) {
    this.zoom = zoom;
  }

  abstract List<Frame> frames() throws IOException;

  abstract void writeDng(int frame, OutputStream out) throws IOException;

  String time(String pattern) {
    return new SimpleDateFormat(pattern, Locale.US).format(time);
  }

  static Shot sample(Context context) {
    Context app = context.getApplicationContext();
    return new Shot(1) {
      @Override
      List<Frame> frames() throws IOException {
        return Dng.readBurst(App.sampleBurst(app));
      }

      @Override
      void writeDng(int frame, OutputStream out) throws IOException {
        Streams.copy(app.getAssets().open("burst/" + app.getAssets().list("burst")[frame]), out);
      }
    };
  }

  /** `orientation` is as in EXIF. */
  static Shot captured(
      Sensor sensor, Pairing<ByteBuffer, CaptureResult> burst, double zoom, int orientation) {
    List<Long> timestamps = burst.timestamps();
    return new Shot(zoom) {
      @Override
      List<Frame> frames() {
        List<Frame> frames = new ArrayList<>();
        for (long timestamp : timestamps) {
          int width = sensor.raw.getWidth(), height = sensor.raw.getHeight();
          Frame frame =
              sensor.reader.frame(
                  burst.image(timestamp), width, height, 2 * width, burst.result(timestamp));
          frame.orientation = orientation;
          frame.date = time("yyyy:MM:dd HH:mm:ss");
          frames.add(frame);
        }
        return frames;
      }

      @Override
      void writeDng(int frame, OutputStream out) throws IOException {
        long timestamp = timestamps.get(frame);
        try (DngCreator creator = new DngCreator(sensor.traits, burst.result(timestamp))) {
          creator.setOrientation(orientation);
          creator.writeByteBuffer(out, sensor.raw, burst.image(timestamp).duplicate(), 0);
        } catch (AssertionError refused) { // As for a size that is not the sensor's own.
          throw new IOException(refused.getMessage(), refused);
        }
      }
    };
  }
}
