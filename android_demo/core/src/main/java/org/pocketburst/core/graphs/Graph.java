package org.pocketburst.core.graphs;

import java.util.List;
import org.pocketburst.core.common.Refusal;

/** One of a bundle's networks, loaded by an engine. */
public final class Graph implements AutoCloseable {
  /** What the manifest says of a graph. `pocketburst_network` explains the fields. */
  public static final class Traits {
    public int version, scale, tile, halo, grid, coarseBlurs;
    public boolean flexible;
    public float[] rejection;

    /** For each port. */
    public final int[] types, zeroPoints;

    public final float[] scales;

    Traits(int ports) {
      types = new int[ports];
      zeroPoints = new int[ports];
      scales = new float[ports];
    }
  }

  public final Traits traits;
  private final String name;
  private final Engine.Network network;

  Graph(String name, Engine engine, byte[] model, Traits traits) {
    this.name = name;
    this.traits = traits;
    try {
      network = engine.load(model);
    } catch (Exception | LinkageError error) {
      throw failure("load", error);
    }
  }

  /** Several threads may call it at once. */
  public void run(List<Tensor> inputs, List<Tensor> outputs) {
    try {
      network.run(inputs, outputs);
    } catch (Exception error) {
      throw failure("run", error);
    }
  }

  /** Frees the network and its working memory. It may not be running. */
  @Override
  public void close() {
    try {
      network.close();
    } catch (Exception error) {
      throw failure("close", error);
    }
  }

  private Refusal failure(String verb, Throwable error) {
    String cause = error.getMessage() == null ? error.toString() : error.getMessage();
    Refusal refusal =
        new Refusal("%s: the runtime cannot %s it: %s", name, verb, cause.replaceAll("\\s+", " "));
    refusal.initCause(error);
    return refusal;
  }
}
