package org.pocketburst.core.graphs;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Arrays;
import java.util.List;
import org.json.JSONException;
import org.json.JSONObject;
import org.pocketburst.core.common.Refusal;
import org.pocketburst.core.files.Streams;

/**
 * A folder of networks, as its manifest describes it, and the engine for them. See docs/bundle.md.
 */
public final class Bundle {
  /** Opens a file of the bundle: in a folder, or among an app's assets. */
  public interface Source {
    InputStream open(String file) throws IOException;
  }

  private static final int VERSION = 3, MAX_LEGACY_GRID = 8;

  /** In the order of `pocketburst_network`'s ports, and of `pocketburst_type`. */
  private static final String[] PORTS = {"features", "detail", "noisy", "change", "state"};

  private static final List<String> TYPES = Arrays.asList("float32", "uint8", "int8");

  public final String name, precision;
  public final boolean hasRefiner;
  public final Engine engine;
  private final Source source;
  private final int version;
  private final JSONObject manifest, graphs;

  public Bundle(String name, Source source) {
    this(name, source, new OnnxEngine());
  }

  public Bundle(String name, Source source, Engine engine) {
    this.engine = engine;
    this.name = name;
    this.source = source;
    try {
      String text = new String(read("manifest.json", source), StandardCharsets.UTF_8);
      manifest = new JSONObject(text.replace("\uFEFF", ""));
      version = manifest.getInt("version");
      Refusal.unless(
          version <= VERSION, "%s: has version %d, newer than %d", name, version, VERSION);
      String format = manifest.getString("format");
      Refusal.unless(
          format.equals(engine.format()),
          "%s: is a bundle for %s, not %s",
          name,
          format,
          engine.format());
      precision = manifest.getString("precision");
      graphs = manifest.getJSONObject("graphs");
    } catch (JSONException error) {
      throw damaged(error.getMessage());
    }
    hasRefiner = graphs.has("refine_x1") || graphs.has("refine_x2") || graphs.has("refine_x4");
  }

  public static Bundle inFolder(File folder) {
    return inFolder(folder, new OnnxEngine());
  }

  public static Bundle inFolder(File folder, Engine engine) {
    return new Bundle(
        folder.getPath(), file -> new FileInputStream(new File(folder, file)), engine);
  }

  /** Loads the network for a scale, with or without the refiner. The caller closes it. */
  public Graph load(int scale, boolean refined) {
    String graph = (refined ? "refine_x" : "network_x") + scale;
    Refusal.unless(graphs.has(graph), "%s: was exported without scale %d", name, scale);
    try {
      JSONObject entry = graphs.getJSONObject(graph);
      Graph.Traits traits = version < VERSION ? legacyTraits() : traits(entry);
      traits.version = version;
      traits.scale = scale;
      traits.tile = manifest.getInt("tile");
      return new Graph(name + ": " + graph, engine, checked(entry), traits);
    } catch (JSONException error) {
      throw damaged(error.getMessage());
    }
  }

  private Graph.Traits traits(JSONObject entry) throws JSONException {
    Graph.Traits traits = new Graph.Traits(PORTS.length);
    traits.halo = entry.getInt("halo");
    traits.flexible = manifest.getBoolean("flexible");
    traits.grid = manifest.getInt("grid");
    traits.coarseBlurs = manifest.getInt("coarse_blurs");
    traits.rejection = floats(checked(manifest.getJSONObject("rejection")));
    JSONObject inputs = entry.getJSONObject("inputs"), outputs = entry.getJSONObject("outputs");
    for (int i = 0; i < PORTS.length; i++) {
      JSONObject port = (inputs.has(PORTS[i]) ? inputs : outputs).optJSONObject(PORTS[i]);
      if (port == null) continue;
      traits.types[i] = TYPES.indexOf(port.getString("dtype"));
      traits.scales[i] = (float) port.getDouble("scale");
      traits.zeroPoints[i] = port.getInt("zero_point");
    }
    if (side(inputs, "features") != manifest.getInt("tile") + 2 * traits.halo) {
      throw damaged("its graphs do not fit its tile and halo");
    }
    return traits;
  }

  private static int side(JSONObject ports, String tensor) throws JSONException {
    return ports.getJSONObject(tensor).getJSONArray("shape").getInt(1);
  }

  /**
   * Versions 1 and 2 have float ports, and held the merge as graphs. Its settings follow from their
   * sizes, as in the Python package's graphs/legacy.py, and all share one rejection rule.
   */
  private Graph.Traits legacyTraits() throws JSONException {
    Graph.Traits traits = new Graph.Traits(PORTS.length);
    traits.halo = manifest.getInt("halo");
    int features = legacySize("network_x1", "features", 2);
    for (int grid = 1; grid <= MAX_LEGACY_GRID; grid++) {
      if (grid * grid + (grid * grid + 3) / 4 + 4 == features) traits.grid = grid;
    }
    JSONObject four = graphs.getJSONObject("merge_4"), eight = graphs.getJSONObject("merge_8");
    // The merge with two coarse blurs, as in `fast`, took fewer operations for each sample.
    double samples = 4.0 * 256 * legacySize("merge_4", "samples", 1);
    double cost = (eight.optDouble("macs") - four.optDouble("macs")) / samples;
    traits.coarseBlurs = cost < 48 + traits.grid * traits.grid ? 2 : 3;
    InputStream rule = Bundle.class.getResourceAsStream("/legacy-rejection.bin");
    Refusal.unless(rule != null, "%s: needs legacy-rejection.bin on the class path", name);
    traits.rejection = floats(read("legacy-rejection.bin", file -> rule));
    return traits;
  }

  private int legacySize(String graph, String input, int axis) throws JSONException {
    return graphs.getJSONObject(graph).getJSONObject("inputs").getJSONArray(input).getInt(axis);
  }

  private static float[] floats(byte[] bytes) {
    float[] values = new float[bytes.length / 4];
    ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer().get(values);
    return values;
  }

  /** The content of the file that an entry of the manifest names. */
  private byte[] checked(JSONObject entry) throws JSONException {
    String file = entry.getString("file");
    Refusal.unless(new File(file).getName().equals(file), "%s is outside the bundle", file);
    byte[] content = read(file, source);
    try {
      BigInteger digest = new BigInteger(1, MessageDigest.getInstance("SHA-256").digest(content));
      Refusal.unless(
          String.format("%064x", digest).equals(entry.getString("sha256")),
          "%s/%s: is damaged: its checksum differs from the manifest's",
          name,
          file);
    } catch (NoSuchAlgorithmException error) {
      throw new IllegalStateException(error);
    }
    return content;
  }

  private byte[] read(String file, Source from) {
    try {
      return Streams.read(from.open(file));
    } catch (IOException error) {
      throw new Refusal("%s: is not a whole bundle: %s cannot be read", name, file);
    }
  }

  private Refusal damaged(String cause) {
    return new Refusal("%s/manifest.json: is damaged: %s", name, cause);
  }
}
