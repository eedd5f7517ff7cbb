package org.pocketburst.core.photo;

/** A picture file that is a head, strips of rows that are encoded on their own, and a tail. */
interface Format {
  /** Rows in each strip but the last. */
  int STRIP = 64;

  byte[] head();

  /** Encodes `rows` rows of R, G and B. Several threads may call it at once. */
  byte[] strip(int index, byte[] rgb, int rows);

  byte[] tail();
}
