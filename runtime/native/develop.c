/* Camera RGB to output codes, from the network's detail or from one frame. */
#include "host.h"

/* The arguments that each kernel with colour takes. */
#define COLOUR(with)                                                                             \
  A(calibration_of(with->burst->frames->frames[0])), A(with->burst->frames->frames[0]->shading), \
      A(with->burst->levels), A(with->grid)

developer pbh_developer(task *t, const aligned_burst *burst, const pocketburst_photo *photo) {
  const frame *reference = burst->frames->frames[0];
  bool is_linear = photo->color == POCKETBURST_LINEAR16;
  bool is_natural = photo->look == POCKETBURST_NATURAL && reference->kind != PICTURE && !is_linear;
  array grid = pbh_filled(t, 0, SHAPE(PB_LOOK_POINTS, PB_LOOK_POINTS, PB_LOOK_FIELDS));
  if (is_natural)
    RUN(t, plan_look, A(burst->light.views), A(calibration_of(reference)), A(reference->shading),
        A(burst->light.exposures), A(burst->highlights), A(burst->levels), A(grid));
  int32_t mode = is_linear ? PB_COLOR_LINEAR : is_natural ? PB_COLOR_NATURAL : PB_COLOR_NEUTRAL;
  element codes = photo->color == POCKETBURST_SRGB8 ? U8 : U16;
  return (developer){burst, grid, photo->exposure, mode, codes};
}

/* What removes colour mottle from a tile. */
static array tints_of(task *t, const aligned_burst *burst, array maps, tile place) {
  rect cells = place.cells;
  array tints = placed(pbh_filled(t, 0, SHAPE(cells.height, cells.width, PB_TINT_FIELDS)), cells);
  if (mottle_margin(burst))
    RUN(t, remove_mottle, A(maps), A(calibration_of(burst->frames->frames[0])), A(burst->noise),
        A(burst->levels), place.window.x * PB_BLOCK_CELLS, place.window.y * PB_BLOCK_CELLS,
        A(tints));
  return tints;
}

/* `left` and `top` place the result's corner, in the pixels of `rgb` from its own. */
static array enlarged(task *t, array rgb, int32_t left, int32_t top, int32_t zoom, int32_t width,
                      int32_t height) {
  array large = pbh_empty(t, U8, SHAPE(height, width, 3));
  RUN(t, enlarge_u8, A(placed(rgb, (rect){})), (float)left, (float)top, zoom, A(large));
  return large;
}

/* The merge of a few pictures is blended with the enlarged reference. */
static array regraded(task *t, const stack *frames, array rgb, tile place, int32_t scale) {
  if (frames->frames[0]->kind != PICTURE || frames->count > PB_FEW_PICTURES) return rgb;
  int32_t height = rgb.axis[0].extent, width = rgb.axis[1].extent;
  int32_t left = 2 * (place.window.x * PB_BLOCK_CELLS + place.cells.x),
          top = 2 * (place.window.y * PB_BLOCK_CELLS + place.cells.y);
  array cubic = enlarged(t, rgb_of(frames->frames[0]), left, top, scale, width, height);
  array blend = pbh_empty(t, U8, SHAPE(height, width, 3));
  RUN(t, regrade_u8, A(rgb), A(cubic), frames->count, false, 1, A(blend));
  return blend;
}

array pbh_develop(task *t, const developer *with, const merged_window *merged, detail lacking,
                  tile place, int32_t scale) {
  int32_t zoom = 2 * scale, height = place.cells.height, width = place.cells.width;
  array tints = tints_of(t, with->burst, merged->maps, place);
  array pixels = pbh_empty(t, with->codes, SHAPE(height, zoom, width, 3 * zoom));
#define ARGUMENTS                                                                         \
  A(lacking.base), PORT(lacking.base_port), A(lacking.change), PORT(lacking.change_port), \
      lacking.strength, A(merged->maps), A(tints), A(with->burst->noise), COLOUR(with),   \
      place.window.x * PB_BLOCK_CELLS, place.window.y * PB_BLOCK_CELLS, with->exposure,   \
      with->mode, A(moved(moved(pixels, 0, place.cells.y), 2, place.cells.x))
  if (with->codes == U8)
    RUN_FOR(t, lacking.base, develop_u8_u8, develop_f32_u8, ARGUMENTS);
  else
    RUN_FOR(t, lacking.base, develop_u8_u16, develop_f32_u16, ARGUMENTS);
#undef ARGUMENTS
  pixels = reshaped(pixels, SHAPE(height * zoom, width * zoom, 3));
  return regraded(t, with->burst->frames, pixels, place, scale);
}

static array demosaiced(task *t, const developer *with, rect area) {
  array pixels = placed(pbh_empty(t, U8, SHAPE(area.height, area.width, 3)), area);
  RUN(t, demosaic, A(with->burst->frames->frames[0]->mosaic), COLOUR(with), with->exposure,
      with->mode, A(pixels));
  return pixels;
}

array pbh_single_frame(task *t, const developer *with, rect area) {
  const frame *source = with->burst->frames->frames[0];
  if (source->kind == PICTURE) return rgb_of(source);
  if (source->kind == BAYER) return demosaiced(t, with, area);
  rect small = grown(under_guide(source, area), PB_CUBIC_REACH);
  rect large = {2 * small.x, 2 * small.y, 2 * small.width, 2 * small.height};
  return placed(enlarged(t, demosaiced(t, with, small), 0, 0, 2, large.width, large.height), large);
}
