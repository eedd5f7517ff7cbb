package org.pocketburst.core.run;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;
import org.pocketburst.core.burst.Frame;
import org.pocketburst.core.common.Rect;
import org.pocketburst.core.common.Refusal;
import org.pocketburst.core.files.Dng;
import org.pocketburst.core.files.Streams;
import org.pocketburst.core.graphs.Bundle;
import org.pocketburst.core.merge.Enhance;
import org.pocketburst.core.merge.Options;

/** Replays a burst from its files to a photo's, and writes the JSON of docs/profile.md. */
public final class Benchmark {
  private static final int USUAL_RUNS = 5, MAX_RUNS = 1000;

  private final JSONObject machine = new JSONObject();
  private final int runs;

  /** `runs` counts those after the cold one, and may be null. */
  public Benchmark(String name, String system, String architecture, String runs)
      throws JSONException {
    machine.put("name", name).put("system", system).put("architecture", architecture);
    machine.put("cores", Runtime.getRuntime().availableProcessors());
    this.runs = runs == null ? USUAL_RUNS : runs.matches("[0-9]{1,4}") ? Integer.parseInt(runs) : 0;
    Refusal.unless(
        this.runs >= 1 && this.runs <= MAX_RUNS,
        "runs must be from 1 to %d, got %s",
        MAX_RUNS,
        runs);
  }

  public void run(File burst, Bundle bundle, Options options, File photo, File json)
      throws IOException, JSONException {
    JSONObject input = new JSONObject(), result = new JSONObject();
    JSONArray times = new JSONArray();
    for (int run = 0; run <= runs; run++) {
      double time = once(burst, bundle, options, photo, input, result);
      if (run == 0) result.put("cold_ms", time);
      else times.put(time);
    }
    result
        .put("model", bundle.name)
        .put("format", bundle.engine.format())
        .put("precision", bundle.precision);
    result.put("runtime", bundle.engine.name()).put("threads", options.threads());
    result.put("steps", options.steps(bundle)).put("runs_ms", times);
    result.put("peak_memory_mb", peakMegabytes());
    JSONObject profile = new JSONObject().put("kind", "pocketburst-profile").put("version", 1);
    profile.put("machine", machine).put("input", input).put("results", new JSONArray().put(result));
    Streams.write(json, profile.toString(1));
  }

  /** Returns milliseconds, and notes what was merged and how long each stage took. */
  private static double once(
      File burst, Bundle bundle, Options options, File photo, JSONObject input, JSONObject result)
      throws IOException, JSONException {
    long start = System.nanoTime();
    List<Frame> frames = Dng.readBurst(burst);
    double reading = (System.nanoTime() - start) / 1e6;
    Enhance merge = new Enhance(frames, options);
    Rect region = merge.region();
    merge.write(photo, bundle, (done, tiles) -> {});
    double time = (System.nanoTime() - start) / 1e6;
    input.put("frames", frames.size()).put("scale", options.scale);
    input.put("width", region.width).put("height", region.height);
    Map<String, Double> stages = merge.workers.stages();
    result.put("stages_ms", new JSONObject(stages).put("read", reading + stages.get("read")));
    return time;
  }

  /** Null, which leaves the field out, on systems other than Linux and Android. */
  private static Double peakMegabytes() throws IOException {
    File status = new File("/proc/self/status");
    if (!status.exists()) return null;
    String text = new String(Streams.read(new FileInputStream(status)), StandardCharsets.US_ASCII);
    Matcher peak = Pattern.compile("VmHWM:\\s*([0-9]+) kB").matcher(text);
    return peak.find() ? Double.valueOf(Long.parseLong(peak.group(1)) * 1024 / 1e6) : null;
  }
}
