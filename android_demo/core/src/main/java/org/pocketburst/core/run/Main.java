package org.pocketburst.core.run;

import java.io.File;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import org.json.JSONException;
import org.pocketburst.core.common.Refusal;
import org.pocketburst.core.files.Dng;
import org.pocketburst.core.graphs.Bundle;
import org.pocketburst.core.merge.Enhance;
import org.pocketburst.core.merge.Options;

/** The core's command line, for a desktop JVM. */
public final class Main {
  private static final String USAGE =
      "usage: pocketburst-jvm BURST -o OUT.{jpg,ppm} "
          + "[--model BUNDLE] [--scale N] [--crop X,Y,W,H] [--reference N] [--steps N] [--seed N] "
          + "[--strength X] [--color srgb|srgb16|linear] [--look natural|neutral] "
          + "[--exposure STOPS] [--correct true|false] "
          + "[--threads N] [--before FILE | --json FILE [--runs N]]";

  private Main() {}

  public static void main(String[] args) {
    try {
      run(args);
    } catch (Refusal | IOException | JSONException | OutOfMemoryError | LinkageError error) {
      System.err.println("pocketburst-jvm: " + Refusal.describe(error));
      System.exit(1);
    }
  }

  public static void run(String... args) throws IOException, JSONException {
    Map<String, String> words = new HashMap<>();
    for (int i = 0; i < args.length; i++) {
      if (args[i].equals("-h") || args[i].equals("--help")) {
        System.out.println(USAGE);
        return;
      } else if (args[i].startsWith("-")) {
        Refusal.unless(i + 1 < args.length, "%s needs a value", args[i]);
        words.put(args[i].replaceFirst("^--?", ""), args[++i]);
      } else {
        Refusal.unless(words.put("burst", args[i]) == null, "name one folder of DNGs");
      }
    }
    String burst = words.remove("burst"), photo = words.remove("o"), model = words.remove("model");
    String json = words.remove("json"),
        runs = words.remove("runs"),
        before = words.remove("before");
    boolean fitting = json == null ? runs == null : before == null;
    Refusal.unless(burst != null && photo != null && model != null && fitting, "%s", USAGE);
    Refusal.unless(json == null || json.endsWith(".json"), "%s: must end in .json", json);
    Options options = Options.parse(words);
    Bundle bundle = Bundle.inFolder(new File(model));
    if (json == null) {
      try (Enhance merge = new Enhance(Dng.readBurst(new File(burst)), options)) {
        if (before != null) merge.writeSingleFrame(new File(before));
        merge.write(new File(photo), bundle, (done, tiles) -> {});
      }
    } else {
      String java = "Java " + System.getProperty("java.version");
      new Benchmark(java, System.getProperty("os.name"), System.getProperty("os.arch"), runs)
          .run(new File(burst), bundle, options, new File(photo), new File(json));
    }
  }
}
