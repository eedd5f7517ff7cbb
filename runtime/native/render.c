/* Cuts the photo into tiles, and takes each from the aligned frames to the caller. */
#include "host.h"

enum { PREVIEW_ROWS = 64 };

typedef struct {
  const pocketburst_photo *photo;
  int32_t scale, total;
  atomic_int *done;
} delivery;

static bool check_photo(task *t, const pocketburst_photo *photo) {
  const pocketburst *burst = t->burst;
  if (!REQUIRE(t, photo && photo->take, "the photo or its callback is NULL") ||
      !REQUIRE(t, burst->count, "the burst has no frames"))
    return false;
  array mosaic = burst->frames[0].mosaic;
  int32_t height = mosaic.axis[0].extent, width = mosaic.axis[1].extent;
  rect region = photo->region;
  return REQUIRE(t, photo->reference >= 0 && photo->reference < burst->count,
                 "reference must be from 0 to %d, got %d", burst->count - 1, photo->reference) &&
         REQUIRE(t,
                 lesser(region.x, region.y) >= 0 && lesser(region.width, region.height) > 0 &&
                     region.width <= width - region.x && region.height <= height - region.y,
                 "region %d,%d,%d,%d is not inside the %dx%d frames", region.x, region.y,
                 region.width, region.height, width, height);
}

/* Hands over what the photo shows of some sensor pixels. `pixels` is (rows, columns, 3), and its
 * coordinates are the sensor's times the scale. */
static void deliver(task *t, const delivery *to, array pixels, rect wanted) {
  if (!pbh_ok(t)) return;
  rect region = to->photo->region;
  int32_t left = greater(wanted.x, region.x), top = greater(wanted.y, region.y), scale = to->scale;
  int32_t width = (lesser(wanted.x + wanted.width, region.x + region.width) - left) * scale;
  int32_t height = (lesser(wanted.y + wanted.height, region.y + region.height) - top) * scale;
  pocketburst_tile shown = {
      .place = {(left - region.x) * scale, (top - region.y) * scale, width, height},
      .pixels = part(part(pixels, 0, top * scale, height), 1, left * scale, width).data,
      .stride_bytes = (size_t)pixels.axis[0].stride,
      .done = ++*to->done,
      .total = to->total,
  };
  if (to->photo->take(to->photo->user, t->thread, &shown))
    pbh_fail(t, POCKETBURST_CALLBACK_FAILED, "a tile was not taken");
}

static void preview_rows(task *t, const void *context, int index) {
  const delivery *to = context;
  const frame *source = &t->burst->frames[to->photo->reference];
  rect rows = to->photo->region;
  rows.y += index * PREVIEW_ROWS;
  rows.height = lesser(rows.height - index * PREVIEW_ROWS, PREVIEW_ROWS);
  array pixels = placed(pbh_empty(t, U8, SHAPE(rows.height, rows.width, 3)), rows);
  RUN(t, demosaic, A(source->mosaic), A(calibration_of(source)), A(source->shading), A(pixels));
  deliver(t, to, pixels, rows);
}

pocketburst_status pocketburst_preview(pocketburst *burst, const pocketburst_photo *photo) {
  if (!burst) return POCKETBURST_INVALID;
  task t = pbh_begin(burst);
  if (check_photo(&t, photo)) {
    atomic_int done = 0;
    delivery to = {photo, 1, ceil_div(photo->region.height, PREVIEW_ROWS), &done};
    pbh_each(&t, "preview", to.total, preview_rows, &to);
  }
  return pbh_end(&t);
}

/* The tiles along one side. They cover the cells from `low` to before `high`, which are the
 * region's and the sampler's margin. */
typedef struct {
  int32_t red; /* The place of red among the first two pixels. Cell 0 starts at minus that. */
  int32_t low, high, start, step, count;
} tiling;

static tiling tiles_along(const pocketburst_network *network, float red, int32_t first,
                          int32_t length) {
  int32_t reach = pbh_reach(network), margin = sampler_margin(network);
  tiling side = {.red = (int32_t)red, .step = network->tile - 2 * margin};
  side.low = (first + side.red) / 2 - margin;
  side.high = (first + side.red + length - 1) / 2 + 1 + margin;
  /* A window that starts with the tile's reach wastes the least. */
  side.start = floor_div(side.low - reach, PB_BLOCK) * PB_BLOCK + reach;
  side.count = ceil_div(side.high - 2 * margin - side.start, side.step);
  return side;
}

typedef struct {
  int32_t block, blocks, cell, cells;
} tile_run;

static tile_run run_at(const pocketburst_network *network, tiling side, int32_t index) {
  int32_t start = side.start + index * side.step, stop = start + network->tile;
  if (network->flexible) start = greater(start, side.low), stop = lesser(stop, side.high);
  int32_t reach = pbh_reach(network), block = floor_div(start - reach, PB_BLOCK);
  return (tile_run){block, ceil_div(stop + reach, PB_BLOCK) - block, start - block * PB_BLOCK,
                    stop - start};
}

typedef struct {
  const pocketburst_network *network;
  tiling across, down;
  delivery to;
  aligned_burst burst;
} render_plan;

static tile tile_at(const render_plan *plan, int index) {
  tile_run x = run_at(plan->network, plan->across, index % plan->across.count);
  tile_run y = run_at(plan->network, plan->down, index / plan->across.count);
  return (tile){{x.block, y.block, x.blocks, y.blocks}, {x.cell, y.cell, x.cells, y.cells}};
}

/* (rows, columns, 3) sRGB for a tile's cells. */
static array develop(task *t, const merged_window *merged, detail lacking, tile place,
                     int32_t scale) {
  const frame *reference = merged->burst->frames->frames[0];
  int32_t zoom = 2 * scale, height = place.cells.height, width = place.cells.width;
  array pixels = pbh_empty(t, U8, SHAPE(height, zoom, width, 3 * zoom));
  RUN_FOR(t, lacking.base, develop_u8_u8, develop_f32_u8, A(lacking.base), PORT(lacking.base_port),
          A(lacking.change), PORT(lacking.change_port), lacking.strength, A(merged->maps),
          A(merged->burst->noise), A(calibration_of(reference)), A(reference->shading),
          place.window.x * PB_BLOCK, place.window.y * PB_BLOCK, 0, false,
          A(moved(moved(pixels, 0, place.cells.y), 2, place.cells.x)));
  return reshaped(pixels, SHAPE(height * zoom, width * zoom, 3));
}

static void render_tile(task *t, const void *context, int index) {
  const render_plan *plan = context;
  tile place = tile_at(plan, index);
  merged_window merged = pbh_merge(t, &plan->burst, place.window, plan->network);
  detail lacking = pbh_run_network(t, plan->network, &merged, place);
  pbh_stage(t, "develop");
  int32_t scale = plan->to.scale;
  array pixels = develop(t, &merged, lacking, place, scale);
  rect sensor = {2 * (place.window.x * PB_BLOCK + place.cells.x) - plan->across.red,
                 2 * (place.window.y * PB_BLOCK + place.cells.y) - plan->down.red,
                 2 * place.cells.width, 2 * place.cells.height};
  pixels = moved(moved(pixels, 0, sensor.y * scale), 1, sensor.x * scale);
  deliver(t, &plan->to, pixels, grown(sensor, -2 * sampler_margin(plan->network)));
}

static void render(task *t, const pocketburst_network *network, const pocketburst_photo *photo) {
  pbh_stage(t, "prepare");
  stack frames = pbh_merging_order(t, photo->reference);
  if (!pbh_ok(t)) return;
  const float *sensor = frames.frames[0]->calibration;
  rect region = photo->region;
  atomic_int done = 0;
  render_plan plan = {
      .network = network,
      .across = tiles_along(network, sensor[PB_FRAME_RED_X], region.x, region.width),
      .down = tiles_along(network, sensor[PB_FRAME_RED_Y], region.y, region.height),
  };
  plan.to = (delivery){photo, network->scale, plan.across.count * plan.down.count, &done};
  rect area = tile_at(&plan, 0).window, last = tile_at(&plan, plan.to.total - 1).window;
  area.width = last.x + last.width - area.x;
  area.height = last.y + last.height - area.y;

  filled_pixels filled = pbh_fill_bad_pixels(t, &frames);
  plan.burst = pbh_prepare(t, &frames, area);
  pbh_each(t, "gather", plan.to.total, render_tile, &plan);
  pbh_restore_bad_pixels(&frames, filled);
}

pocketburst_status pocketburst_render(pocketburst *burst, const pocketburst_network *network,
                                      const pocketburst_photo *photo) {
  if (!burst) return POCKETBURST_INVALID;
  task t = pbh_begin(burst);
  if (pbh_check_network(&t, network) && check_photo(&t, photo)) render(&t, network, photo);
  return pbh_end(&t);
}
