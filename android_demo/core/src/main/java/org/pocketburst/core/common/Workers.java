package org.pocketburst.core.common;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.IntConsumer;

/** Runs a task on several threads, and adds up the time that each stage takes. */
public final class Workers {
  public final int threads;
  private final Map<String, Double> stages = new LinkedHashMap<>();
  private final String[] current;
  private final long[] since;

  public Workers(int threads) {
    this.threads = threads;
    current = new String[threads];
    since = new long[threads];
  }

  /**
   * Calls the task with each number below `count`, and with 0 on the calling thread. It returns, or
   * throws the first failure, only once none is running.
   */
  public void spread(int count, IntConsumer task) {
    AtomicReference<Throwable> failure = new AtomicReference<>();
    Semaphore finished = new Semaphore(0);
    int started = 0;
    try {
      for (; started < count - 1; started++) {
        int thread = started + 1;
        Runnable share =
            () -> {
              try {
                task.accept(thread);
              } catch (RuntimeException | Error error) {
                failure.compareAndSet(null, error);
              } finally {
                finished.release();
              }
            };
        new Thread(share, "pocketburst-" + thread).start();
      }
      task.accept(0);
    } finally {
      finished.acquireUninterruptibly(started);
    }
    if (failure.get() instanceof Error) throw (Error) failure.get();
    if (failure.get() != null) throw (RuntimeException) failure.get();
  }

  /** Counts a thread's time from now on towards a stage, or towards none if that is null. */
  public synchronized void enter(int thread, String stage) {
    long now = System.nanoTime();
    String left = current[thread];
    if (left != null) {
      stages.put(left, stages.getOrDefault(left, 0.0) + (now - since[thread]) / 1e6);
    }
    current[thread] = stage;
    since[thread] = now;
  }

  /** Milliseconds in each stage, summed over threads. */
  public synchronized Map<String, Double> stages() {
    return new LinkedHashMap<>(stages);
  }
}
