package org.pocketburst.core.photo;

import java.nio.ByteBuffer;
import org.pocketburst.core.common.Rect;

/** Where a photo goes, tile by tile. Several threads call it at once. */
public interface Tiles {
  /**
   * Takes each pixel once. Whatever it throws ends the merge.
   *
   * @param place in the photo's pixels
   * @param rgb rows that are `stride` bytes apart, in the processor's byte order. Its memory is
   *     freed after the call, so it must not be kept.
   */
  void paste(Rect place, ByteBuffer rgb, int stride);
}
