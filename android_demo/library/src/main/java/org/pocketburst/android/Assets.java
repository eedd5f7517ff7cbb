package org.pocketburst.android;

import android.content.Context;
import android.content.res.AssetManager;
import org.pocketburst.core.graphs.Bundle;
import org.pocketburst.core.graphs.Engine;
import org.pocketburst.core.graphs.OnnxEngine;

/** Bundles among an app's assets. */
public final class Assets {
  private Assets() {}

  /** The default model, which comes with the library, on ONNX Runtime. */
  public static Bundle bundle(Context context) {
    return bundle(context, "pocketburst", new OnnxEngine());
  }

  public static Bundle bundle(Context context, String folder, Engine engine) {
    AssetManager assets = context.getAssets();
    return new Bundle(folder, file -> assets.open(folder + "/" + file), engine);
  }
}
