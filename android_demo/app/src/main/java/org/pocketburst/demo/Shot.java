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
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.pocketburst.core.burst.Frame;
import org.pocketburst.core.camera.Pairing;
import org.pocketburst.core.files.Dng;
import org.pocketburst.core.files.Streams;
import org.pocketburst.core.merge.Enhance;

/** A burst, shot or replayed. Its methods do I/O, so they are for the darkroom's thread. */
abstract class Shot {
  private final Date time = new Date();

  abstract int count() throws IOException;

  /** Call it once, and close the result. */
  abstract Enhance open(Context context) throws IOException;

  abstract void writeDng(int frame, OutputStream out) throws IOException;

  String time(String pattern) {
    return new SimpleDateFormat(pattern, Locale.US).format(time);
  }

  /** The photo takes its EXIF from the reference. */
  void describe(Frame frame, int orientation) {
    frame.orientation = orientation;
    frame.date = time("yyyy:MM:dd HH:mm:ss");
  }

  static Shot sample(Context context) {
    Context app = context.getApplicationContext();
    return new Shot() {
      @Override
      int count() throws IOException {
        return app.getAssets().list("burst").length;
      }

      @Override
      Enhance open(Context context) throws IOException {
        List<Frame> frames = Dng.readBurst(App.sampleBurst(context));
        return new Enhance(frames, App.options(context, frames.get(0).visible, 1));
      }

      @Override
      void writeDng(int frame, OutputStream out) throws IOException {
        Streams.copy(app.getAssets().open("burst/" + app.getAssets().list("burst")[frame]), out);
      }
    };
  }

  /** Frames that were taken after the shutter. `orientation` is as in EXIF. */
  static Shot captured(
      Sensor sensor, Pairing<ByteBuffer, CaptureResult> burst, double zoom, int orientation) {
    List<Long> timestamps = burst.timestamps();
    return new Shot() {
      @Override
      int count() {
        return timestamps.size();
      }

      @Override
      Enhance open(Context context) {
        List<Frame> frames = new ArrayList<>();
        for (long timestamp : timestamps) {
          int width = sensor.raw.getWidth(), height = sensor.raw.getHeight();
          Frame frame =
              sensor.reader.frame(
                  burst.image(timestamp), width, height, 2 * width, burst.result(timestamp));
          describe(frame, orientation);
          frames.add(frame);
        }
        return new Enhance(frames, App.options(context, sensor.visible(), zoom));
      }

      @Override
      void writeDng(int frame, OutputStream out) throws IOException {
        long timestamp = timestamps.get(frame);
        write(sensor, burst.image(timestamp), burst.result(timestamp), orientation, out);
      }
    };
  }

  /** Frames that were in a ring at the shutter. */
  static Shot recorded(
      Sensor sensor,
      Enhance ring,
      List<CaptureResult> results,
      Future<List<ByteBuffer>> images,
      int orientation) {
    return new Shot() {
      @Override
      int count() {
        return results.size();
      }

      @Override
      Enhance open(Context context) {
        describe(ring.reference(), orientation);
        return ring;
      }

      @Override
      void writeDng(int frame, OutputStream out) throws IOException {
        try {
          write(sensor, images.get().get(frame), results.get(frame), orientation, out);
        } catch (ExecutionException | InterruptedException error) {
          throw new IOException("the frames could not be stored", error);
        }
      }
    };
  }

  private static void write(
      Sensor sensor, ByteBuffer image, CaptureResult result, int orientation, OutputStream out)
      throws IOException {
    try (DngCreator creator = new DngCreator(sensor.traits, result)) {
      creator.setOrientation(orientation);
      creator.writeByteBuffer(out, sensor.raw, image.duplicate(), 0);
    } catch (AssertionError refused) { // As for a size that is not the sensor's own.
      throw new IOException(refused.getMessage(), refused);
    }
  }
}
