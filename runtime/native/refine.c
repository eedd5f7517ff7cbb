/* Runs a tile's features through the base network, or through the refiner's steps. */
#include <float.h>

#include "host.h"

enum { VERSION = 3 }; /* Of the newest bundle. */
static constexpr pocketburst_port FLOATS = {POCKETBURST_FLOAT32, 1, 0};

bool pbh_in_blocks(const pocketburst_network *network) { return network->version < VERSION; }

int32_t pbh_reach(const pocketburst_network *network) {
  return network->halo + (pbh_in_blocks(network) ? 0 : PB_MERGE_RADIUS);
}

static bool check_range(task *t, const char *name, int32_t value, int32_t low, int32_t high) {
  return REQUIRE(t, value >= low && value <= high, "%s must be from %d to %d, got %d", name, low,
                 high, value);
}

static bool check_port(task *t, const char *name, pocketburst_port port) {
  int32_t lowest = port.type == POCKETBURST_INT8 ? INT8_MIN : 0;
  return port.type == POCKETBURST_FLOAT32 ||
         REQUIRE(
             t,
             (port.type == POCKETBURST_UINT8 || port.type == POCKETBURST_INT8) &&
                 port.scale >= FLT_MIN && port.scale <= FLT_MAX && port.zero_point >= lowest &&
                 port.zero_point <= lowest + UINT8_MAX,
             "the port %s needs a known type, a positive scale and a zero point among its codes",
             name);
}

static bool check_ports(task *t, const pocketburst_network *n) {
  if (pbh_in_blocks(n))
    return REQUIRE(t, !n->flexible && 2 * n->halo % PB_BLOCK_CELLS == 0,
                   "a graph before version %d is not flexible, and its halo is a multiple of %d",
                   VERSION, PB_BLOCK_CELLS / 2);
  if (!check_port(t, "features", n->features) || !check_port(t, "detail", n->detail)) return false;
  return !n->steps ||
         (check_port(t, "noisy", n->noisy) && check_port(t, "change", n->change) &&
          check_port(t, "state", n->state) &&
          REQUIRE(t,
                  element_of(n->detail) == element_of(n->change) &&
                      element_of(n->noisy) == element_of(n->state),
                  "detail and change must be of one size of type, and so must noisy and state"));
}

bool pbh_check_network(task *t, const pocketburst_network *n) {
  return REQUIRE(t, n && n->run, "the network or its callback is NULL") &&
         check_range(t, "version", n->version, 1, VERSION) &&
         REQUIRE(t, n->scale == 1 || n->scale == 2 || n->scale == 4,
                 "scale must be 1, 2 or 4, got %d", n->scale) &&
         REQUIRE(t, n->steps == 0 || n->steps == 1 || n->steps == 2 || n->steps == 4,
                 "steps must be 0, 1, 2 or 4, got %d", n->steps) &&
         REQUIRE(t, n->strength >= 0 && n->strength <= PB_MAX_STRENGTH,
                 "strength must be from 0 to %g, got %g", PB_MAX_STRENGTH, n->strength) &&
         check_range(t, "tile", n->tile, (n->steps > 1 ? 2 * PB_SAMPLER_MARGIN : 0) + PB_BLOCK_CELLS, PB_MAX_TILE) &&
         REQUIRE(t, n->tile % PB_BLOCK_CELLS == 0, "tile must be a multiple of %d",
                 PB_BLOCK_CELLS) &&
         check_range(t, "halo", n->halo, 1, PB_MAX_HALO) &&
         check_range(t, "grid", n->grid, 1, PB_MAX_GRID) &&
         check_range(t, "coarse_blurs", n->coarse_blurs, 2, 3) &&
         REQUIRE(t, n->rejection && n->rejection_length == PB_RULE_SIZE,
                 "the rejection rule must have %d values", PB_RULE_SIZE) &&
         check_ports(t, n);
}

/* A contiguous array, in the shape that the graph declares. */
static pocketburst_tensor tensor(const char *name, array values, pocketburst_port port,
                                 shape size) {
  pocketburst_tensor result = {name,      values.data, shape_bytes(values.type, size),
                               port.type, size.rank,   {}};
  for (int n = 0; n < size.rank; n++) result.shape[n] = size.extent[n];
  return result;
}

/* The same, as (1, height, width, channels). */
static pocketburst_tensor picture(const char *name, array values, pocketburst_port port) {
  shape size = SHAPE(1, values.axis[0].extent, values.axis[1].extent, values.axis[1].stride);
  return tensor(name, values, port, size);
}

static void call(task *t, const pocketburst_network *network, const pocketburst_tensor *inputs,
                 int input_count, const pocketburst_tensor *outputs, int output_count) {
  pbh_stage(t, "network");
  if (pbh_ok(t) &&
      network->run(network->user, t->thread, inputs, input_count, outputs, output_count))
    pbh_fail(t, POCKETBURST_CALLBACK_FAILED, "the network failed");
}

static array per_cell(task *t, element type, rect cells, int32_t channels) {
  return placed(pbh_empty(t, type, SHAPE(cells.height, cells.width, channels)), cells);
}

/* (height, width, 3, pixels in a cell), as `develop` takes it. */
static array per_colour(task *t, element type, rect cells, int32_t scale) {
  shape size = SHAPE(cells.height, cells.width, 3, 4 * scale * scale);
  return placed(pbh_empty(t, type, size), cells);
}

static int32_t level_of(const pocketburst_network *network, int step) {
  return step * PB_NOISE_LEVELS / network->steps;
}

/* At the first step the state counts as zero, whatever it holds. */
static void add_noise(task *t, const pocketburst_network *network, tile place, int step,
                      array state, array noisy) {
  pocketburst_port from = pbh_in_blocks(network) ? FLOATS : network->state;
  pocketburst_port to = pbh_in_blocks(network) ? FLOATS : network->noisy;
  RUN_FOR(t, noisy, add_noise_u8, add_noise_f32, A(state), PORT(from), PORT(to),
          place.window.x * PB_BLOCK_CELLS, place.window.y * PB_BLOCK_CELLS, (int32_t)network->seed,
          level_of(network, step), pbh_in_blocks(network), A(noisy));
}

/* One cell of zeros, to stand for the state before the first step. */
static array no_state(task *t, element type) {
  return wrapped(pbh_filled(t, 0, SHAPE(PB_STATE)).data, type, SHAPE(1, 1, PB_STATE));
}

static detail run_channels_last(task *t, const pocketburst_network *n, const merged_window *merged,
                                tile place) {
  array features = pbh_features(t, merged, grown(place.cells, n->halo), n->grid, n->features);
  array base = per_colour(t, element_of(n->detail), place.cells, n->scale);
  pocketburst_tensor inputs[2] = {picture("features", features, n->features)};
  pocketburst_tensor outputs[3] = {picture("detail", base, n->detail)};
  if (!n->steps) {
    call(t, n, inputs, 1, outputs, 1);
    return (detail){base, base, n->detail, n->detail, 0};
  }
  rect around = grown(place.cells, PB_STATE_RADIUS);
  array noisy = per_cell(t, element_of(n->noisy), around, PB_NOISY_CHANNELS);
  array change = per_colour(t, base.type, place.cells, n->scale);
  array state = per_cell(t, noisy.type, place.cells, PB_STATE);
  inputs[1] = picture("noisy", noisy, n->noisy);
  outputs[1] = picture("change", change, n->change);
  outputs[2] = picture("state", state, n->state);
  for (int step = 0; step < n->steps; step++) {
    add_noise(t, n, place, step, step ? state : no_state(t, state.type), noisy);
    call(t, n, inputs, 2, outputs, 3);
  }
  return (detail){base, change, n->detail, n->change, n->strength};
}

static detail run_in_blocks(task *t, const pocketburst_network *n, const merged_window *merged,
                            tile place) {
  rect cells = place.cells, whole = grown(cells, n->halo), around = grown(cells, PB_STATE_RADIUS);
  int32_t across = whole.width / PB_BLOCK_CELLS, side = PB_BLOCK_PIXELS;
  int32_t points = n->grid * n->grid;
  int32_t channels = points + ceil_div(points, 4) + 4;
  array features = pbh_features(t, merged, whole, n->grid, FLOATS);
  array blocks = pbh_empty(t, F32, SHAPE(across, across, channels, side, side));
  RUN(t, features_in_blocks, A(placed(features, (rect){})), n->grid, n->coarse_blurs, A(blocks));
  shape size = SHAPE(cells.height, cells.width, 4 * n->scale * n->scale, 3);
  array by_pixel = placed(pbh_empty(t, F32, size), cells);
  pocketburst_tensor inputs[5] = {
      tensor("features", blocks, FLOATS, SHAPE(1, across * across, channels, side * side))};
  pocketburst_tensor outputs[2] = {picture("detail", by_pixel, FLOATS)};
  if (n->steps) {
    /* The kernel adds the state to the noise, so the graph is given a state of zeros. */
    array zeros = pbh_filled(t, 0, SHAPE(around.height, around.width, PB_STATE));
    array noise = per_cell(t, F32, around, PB_STATE), next = per_cell(t, F32, around, PB_STATE);
    array state = part(part(next, 0, cells.y, cells.height), 1, cells.x, cells.width);
    inputs[1] = picture("state", zeros, FLOATS);
    inputs[2] = picture("noise", noise, FLOATS);
    inputs[4] = tensor("strength", pbh_filled(t, n->strength, SHAPE(1)), FLOATS, SHAPE(1));
    outputs[1] = picture("next_state", next, FLOATS);
    for (int step = 0; step < n->steps; step++) {
      add_noise(t, n, place, step, step ? state : no_state(t, F32), noise);
      inputs[3] =
          tensor("step", pbh_filled(t, (float)level_of(n, step), SHAPE(1)), FLOATS, SHAPE(1));
      call(t, n, inputs, 5, outputs, 2);
    }
  } else {
    call(t, n, inputs, 1, outputs, 1);
  }
  array planar = per_colour(t, F32, cells, n->scale);
  RUN(t, detail_by_colour, A(by_pixel), A(planar));
  return (detail){planar, planar, FLOATS, FLOATS, 0};
}

detail pbh_run_network(task *t, const pocketburst_network *network, const merged_window *merged,
                       tile place) {
  return (pbh_in_blocks(network) ? run_in_blocks : run_channels_last)(t, network, merged, place);
}
