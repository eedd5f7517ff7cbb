/* An upper bound on what the host and its kernels allocate. tests/native_check.c holds it to what
 * they do. */
#include "host.h"

enum {
  OVERVIEW_BYTES = 2 << 20, /* For each frame: its thumbnail, its views, and its top levels. */
  PREVIEW_BYTES = 1024,     /* For each column of a strip of the preview. */
  STRIP_BYTES = 340,        /* For each value in a row of cells: the correction's four planes. */
  THREAD_BYTES = 3 << 20,   /* The working memory of a kernel that does not grow with the tile. */
};

static bool is_between(int32_t value, int32_t low, int32_t high) {
  return value >= low && value <= high;
}

/* Pyramids take 2/3 of a byte for each pixel, and motion and bad pixels the rest of that byte. */
static size_t analysis_bytes(size_t width, size_t height) {
  return width * height + 4 * PB_PYRAMID_BORDER * (width + height) + OVERVIEW_BYTES;
}

static size_t squared(size_t side) { return side * side; }

static size_t tile_bytes(const pocketburst_network *network, size_t planes, bool is_picture) {
  size_t reach = (size_t)greater(pbh_reach(network), PB_MOTTLE_REACH), tile = (size_t)network->tile;
  size_t window = squared(2 * (tile + 2 * reach) + 4 * PB_BLOCK_PIXELS);
  bool is_old = pbh_in_blocks(network);
  size_t in = is_old ? 8 : element_bytes(element_of(network->features));
  size_t out = is_old ? 4 : element_bytes(element_of(network->detail));
  size_t groups = (size_t)ceil_div(network->grid * network->grid, PB_GROUP_POINTS);
  size_t features = squared(tile + 2 * (size_t)network->halo) * groups * PB_GROUP_FEATURES * in;
  size_t pixels = 3 * squared(2 * tile * (size_t)network->scale);
  size_t states = squared(tile + 2) * 4 * (3 * PB_STATE + PB_TINT_FIELDS);
  size_t strip = (tile + 4 * PB_BLOCK_CELLS) * 3 * squared(2 * (size_t)network->scale);
  size_t correction = network->correct ? pixels * out + strip * STRIP_BYTES : 0;
  /* A window has samples and trust for each plane, then its maps and the kernels' own. */
  return window * (5 * planes / 2 + 6 * PB_MAP_FIELDS) + features +
         pixels * (2 * out + (is_picture ? 5 : 2)) + states + correction + THREAD_BYTES;
}

size_t pocketburst_memory(const pocketburst_frame *like, int32_t frames, int32_t threads,
                          const pocketburst_network *network) {
  if (!like || !network || !is_between(frames, 1, POCKETBURST_MAX_FRAMES) ||
      !is_between(threads, 1, POCKETBURST_MAX_THREADS) ||
      !is_between(like->width, 1, POCKETBURST_MAX_SIDE) ||
      !is_between(like->height, 1, POCKETBURST_MAX_SIDE) ||
      !is_between(network->tile, 1, PB_MAX_TILE) || !is_between(network->halo, 1, PB_MAX_HALO) ||
      !is_between(network->grid, 1, PB_MAX_GRID) || !is_between(network->scale, 1, 4))
    return 0;
  bool is_picture = like->format == POCKETBURST_YUV420, is_quad = like->is_quad && !is_picture;
  size_t width = (size_t)like->width, height = (size_t)like->height, count = (size_t)frames;
  size_t one = width * height * (is_picture ? 3 : is_quad ? 2 : 0);
  if (is_quad) width /= 2, height /= 2;
  one += 2 * width * height +
         3 * sizeof(float) * (size_t)like->shading_columns * (size_t)like->shading_rows;
  size_t planes = is_picture || is_quad ? PB_PARTS * count : count;
  size_t tile = tile_bytes(network, planes, is_picture);
  size_t preview = (size_t)like->width * PREVIEW_BYTES;
  size_t render =
      count * analysis_bytes(width, height) + (size_t)threads * (tile > preview ? tile : preview);
  return sizeof(pocketburst) + (count + 1) * one + render; /* A ring has one frame to spare. */
}
