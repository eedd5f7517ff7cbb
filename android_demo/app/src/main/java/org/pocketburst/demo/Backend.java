package org.pocketburst.demo;

import android.content.Context;
import java.io.File;
import java.io.IOException;
import java.util.Locale;
import org.pocketburst.android.Assets;
import org.pocketburst.android.TfliteEngine;
import org.pocketburst.core.common.Refusal;
import org.pocketburst.core.graphs.Bundle;
import org.pocketburst.core.graphs.Engine;
import org.pocketburst.core.graphs.OnnxEngine;

/** The choice of runtime. */
enum Backend {
  ONNX(R.string.onnx),
  TFLITE(R.string.tflite),
  TFLITE_GPU(R.string.tflite_gpu);

  private static final String TFLITE_ASSETS = "tflite";

  /** A string resource. */
  final int label;

  Backend(int label) {
    this.label = label;
  }

  /** Whether the app was built with a TFLite bundle. */
  static boolean hasChoice(Context context) {
    try {
      return context.getAssets().list(TFLITE_ASSETS).length > 0;
    } catch (IOException missing) {
      return false;
    }
  }

  static Backend named(String name) {
    for (Backend backend : values()) {
      if (backend.name().replace('_', '-').toLowerCase(Locale.ROOT).equals(name)) return backend;
    }
    throw new Refusal("runtime must be onnx, tflite or tflite-gpu, got %s", name);
  }

  Backend next() {
    return values()[(ordinal() + 1) % values().length];
  }

  /** The bundle in a folder, or with null the app's own. */
  Bundle bundle(Context context, File folder) {
    Engine engine =
        this == ONNX ? new OnnxEngine() : this == TFLITE ? TfliteEngine.cpu() : TfliteEngine.gpu();
    if (folder != null) return Bundle.inFolder(folder, engine);
    return this == ONNX ? Assets.bundle(context) : Assets.bundle(context, TFLITE_ASSETS, engine);
  }
}
