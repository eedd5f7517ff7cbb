import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.CharBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.atomic.AtomicLong;
import org.pocketburst.core.burst.Frame;
import org.pocketburst.core.burst.Mosaic;
import org.pocketburst.core.camera.Pairing;
import org.pocketburst.core.camera.Shooting;
import org.pocketburst.core.camera.Viewfinder;
import org.pocketburst.core.common.Rect;
import org.pocketburst.core.files.Dng;
import org.pocketburst.core.graphs.Bundle;
import org.pocketburst.core.merge.Enhance;
import org.pocketburst.core.merge.Options;
import org.pocketburst.core.photo.Tiles;

/** The parts of the core that only the app calls. Usage: CameraChecks EMPTY_FOLDER SHIPPED */
public final class CameraChecks {
  private static final Rect S8 = new Rect(0, 0, 4032, 3024);

  public static void main(String[] args) throws IOException {
    File scratch = new File(args[0]);
    Mosaic mosaic = paddedBuffersAreCopied(scratch);
    metadataFollowsThePattern(mosaic);
    theRawStreamShowsTheWholeSensor();
    thePreviewMatchesTheSensor();
    photosAreUpright();
    zoomChoosesCropAndScale();
    imagesFindTheirResults();
    cancellingLeavesNothing(scratch, new File(args[1]));
    System.out.println("passed");
  }

  private static Mosaic paddedBuffersAreCopied(File scratch) throws IOException {
    Mosaic mosaic = null;
    for (int stride : new int[] {80, 96}) {
      // As on some phones, the last row has no padding.
      ByteBuffer image = ByteBuffer.allocateDirect(29 * stride + 80).order(ByteOrder.LITTLE_ENDIAN);
      for (int i = 0; i < 1200; i++)
        image.putChar(i / 40 * stride + i % 40 * 2, (char) (40000 + i));
      ByteBuffer copy = Mosaic.spool(image, 40, 30, stride, scratch);
      same(2400, copy.capacity());
      mosaic = new Mosaic(copy, 80, 16, Shooting.active(40, 30, new Rect(3, 2, 35, 26), 2));
      same("34 26", mosaic.width + " " + mosaic.height);
      CharBuffer counts = CharBuffer.allocate(34 * 26);
      mosaic.copyTo(counts);
      same(40000 + 2 * 40 + 4, (int) counts.get(0));
      same(40000 + 27 * 40 + 37, (int) counts.get(34 * 26 - 1));
    }
    same(0, scratch.list().length);
    same(S8, Shooting.active(4032, 3024, new Rect(8, 8, 4032, 3024), 2));
    same("4,4,34,24", Shooting.active(40, 30, new Rect(3, 2, 35, 26), 4));
    return mosaic;
  }

  private static void metadataFollowsThePattern(Mosaic mosaic) {
    Frame frame = new Frame(mosaic, "GBRG", new double[4], 1023);
    frame.setSiteNoise(new double[8]);
    frame.setShading(new float[4], 1, 1);
    same("null null", frame.noise + " " + frame.shading);
    frame.setSiteNoise(new double[] {0.4, 0.04, 0.3, 0, 0.1, 0.01, 0.2, 0.02});
    same("[0.1, 0.4, 0.3, 0.01, 0.04, 0.0]", Arrays.toString(frame.noise));
    frame.setShading(new float[] {2, 3, 5, 6}, 1, 1);
    same("[2.0, 4.0, 6.0]", Arrays.toString(frame.shading));
    int[] usual = {64, 64, 64, 64};
    same(64.0, Shooting.black(null, usual)[3]);
    same(64.0, Shooting.black(new float[4], usual)[3]);
    same(63.5, Shooting.black(new float[] {64, 64, 64, 63.5f}, usual)[3]);
  }

  private static void theRawStreamShowsTheWholeSensor() {
    Rect array = size(4048, 3040), wide = size(4032, 2268), binned = size(2016, 1512);
    same(S8, Shooting.raw(List.of(binned, size(8064, 6048), S8, wide), List.of(), array));
    same(S8, Shooting.raw(List.of(wide), List.of(S8), array));
    same(binned, Shooting.raw(List.of(wide, binned), List.of(S8), array));
    same(wide, Shooting.raw(List.of(), List.of(size(1920, 1080), wide), array));
  }

  private static void thePreviewMatchesTheSensor() {
    Rect[] sizes = {S8, size(1920, 1080), size(640, 480), size(1440, 1080), size(1088, 1088)};
    same(3, Viewfinder.preview(sizes, size(4080, 3072), 1440, 2960));
    same(1, Viewfinder.preview(sizes, size(5312, 2988), 1440, 2960));
    Rect[] modest = {size(1440, 1080), size(960, 720), size(640, 480)};
    same(1, Viewfinder.preview(modest, size(4080, 3072), 720, 1600));
    // A sensor mounted at 90 degrees has its first pixel at the screen's top right.
    same("0,0,504,504", Viewfinder.metered(1, 0, 90, S8));
    same("3528,2520,504,504", Viewfinder.metered(1, 0, 270, S8));
    same("1890,2016,252,252", Viewfinder.metered(0, 0.5, 90, Viewfinder.zoomed(S8, 2)));
  }

  private static void photosAreUpright() {
    same(6, Viewfinder.orientation(90, 0));
    same(1, Viewfinder.orientation(90, 270));
    same(8, Viewfinder.orientation(270, 0));
    same(180, Viewfinder.degrees(Viewfinder.orientation(90, 90)));
    same(0, Viewfinder.held(0, 305));
    same(270, Viewfinder.held(0, 295));
    same(0, Viewfinder.held(270, 350));
    same(90, Viewfinder.held(90, -1));
  }

  private static void zoomChoosesCropAndScale() {
    Options wide = Shooting.options(S8, 1, 4_000_000_000L);
    same("0,0,4032,3024 2 null", wide.crop + " " + wide.scale + " " + wide.threads);
    Options close = Shooting.options(S8, 4, 8_000_000_000L);
    same("1512,1134,1008,756 4 4", close.crop + " " + close.scale + " " + close.threads);
    same(1, Shooting.options(size(8160, 6120), 1, 0).scale);
    same(true, Shooting.keepsRing(S8, 33_333_333, 3_700_000_000L));
    same(false, Shooting.keepsRing(S8, 66_666_666, 8_000_000_000L));
    same(false, Shooting.keepsRing(S8, 33_333_333, 1_900_000_000L));
    same("8 4", Shooting.frames(S8) + " " + Shooting.frames(size(8160, 6120)));
  }

  private static void imagesFindTheirResults() {
    Pairing<String, String> burst = new Pairing<>(4);
    burst.addResult(30, "c");
    burst.addImage(30, "C");
    burst.addImage(20, "without a result");
    burst.lose(2);
    burst.lose(2);
    burst.addImage(10, "A");
    burst.addResult(10, "a");
    burst.addResult(40, "d");
    same(false, burst.isComplete());
    burst.addImage(40, "D");
    same(
        "true [10, 30, 40] Cc",
        burst.isComplete() + " " + burst.timestamps() + " " + burst.image(30) + burst.result(30));
  }

  private static void cancellingLeavesNothing(File scratch, File shipped) throws IOException {
    List<Frame> frames = Dng.readBurst(new File(shipped, "demo"));
    Bundle bundle = Bundle.inFolder(new File(shipped, "onnx-int8"));
    Options options = new Options();
    options.threads = 3;
    File photo = new File(scratch, "photo.jpg");
    try {
      new Enhance(frames, options)
          .write(
              photo,
              bundle,
              (done, tiles) -> {
                throw new CancellationException();
              });
      throw new AssertionError("it was not cancelled");
    } catch (CancellationException expected) {
      same(0, scratch.list().length);
    }
    try (Enhance ring = new Enhance(2, options)) {
      for (Frame frame : frames) {
        frame.isQuad = true;
        ring.add(frame);
      }
      try {
        ring.write(photo, bundle, (done, tiles) -> ring.cancel());
        throw new AssertionError("it was not cancelled");
      } catch (CancellationException expected) {
        same(0, scratch.list().length);
      }
      ring.write(photo, bundle, (done, tiles) -> {});
      options.color = Options.Color.LINEAR;
      AtomicLong pixels = new AtomicLong();
      Tiles counter =
          (place, rgb, stride) -> {
            same(stride * (place.height - 1) + 6 * place.width, rgb.remaining());
            pixels.addAndGet(place.width * place.height);
          };
      ring.render(counter, bundle, (done, tiles) -> {});
      same(4 * ring.region().width * ring.region().height, pixels);
      same(true, frames.indexOf(ring.reference()) >= frames.size() - 2);
    }
    same("[photo.jpg]", Arrays.toString(scratch.list()));
  }

  private static Rect size(int width, int height) {
    return new Rect(0, 0, width, height);
  }

  private static void same(Object wanted, Object got) {
    if (!wanted.toString().equals(got.toString()))
      throw new AssertionError(got + " is not " + wanted);
  }
}
