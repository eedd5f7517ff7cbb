package org.pocketburst.core.graphs;

import java.util.List;

/** An adapter for a runtime, which runs the networks of one format of bundle. */
public interface Engine {
  /** One loaded graph. */
  interface Network {
    /** Fills the outputs. Both lists are in calling order. Several threads call it at once. */
    void run(List<Tensor> inputs, List<Tensor> outputs) throws Exception;

    /** It is not running, and will not be again. */
    void close() throws Exception;
  }

  /** As in a bundle's manifest. */
  String format();

  /** With its version, for reports. */
  String name();

  Network load(byte[] model) throws Exception;
}
