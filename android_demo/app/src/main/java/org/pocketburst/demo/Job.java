package org.pocketburst.demo;

import java.io.File;
import org.pocketburst.core.merge.Enhance;

/** One burst on its way through the darkroom, whose thread writes these fields for screens. */
final class Job {
  enum Saving {
    NO,
    UNDER_WAY,
    DONE
  }

  final Shot shot;
  final Backend backend;

  /** Null until it has its frames. */
  volatile Enhance merge;

  /** Each is null until its file is whole. */
  volatile File before, after;

  /** Set before `before` is. The size is the merged photo's, and the turn is in degrees. */
  volatile int frames, width, height, turn;

  /** In thousandths; 0 until the frames are aligned. */
  volatile int progress;

  volatile double seconds;
  volatile String error;
  volatile boolean merging = true, cancelled;
  volatile Saving photo = Saving.NO, dngs = Saving.NO;

  Job(Shot shot, Backend backend) {
    this.shot = shot;
    this.backend = backend;
  }

  void cancel() {
    cancelled = true;
    if (merge != null) merge.cancel();
  }
}
