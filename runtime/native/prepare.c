/* Everything that is decided once for a burst, before any tile is merged. */
#include "host.h"

/* Fills a plane of the window from its frame, or fills what the reference has clipped from that. */
static void gather_plane(task *t, const aligned_burst *burst, window cut, rect area, int plane,
                         bool is_highlight) {
  const frame *source = burst->frames->frames[plane % burst->frames->count];
  bool is_first = is_highlight || !plane; /* Only the first plane's margin is read. */
  array to = is_first ? at(cut.samples, 0) : inset(at(cut.samples, plane), PB_BLOCK_PIXELS);
#define REST                                                                            \
  A(calibration_of(source)), A(cut.placement), A(burst->light.bands), A(burst->levels), \
      A(burst->noise), area.y, plane, A(to)
  if (source->kind == PICTURE)
    RUN(t, gather_rgb_u8, A(source->image), peak_of(source), REST);
  else if (source->kind == QUAD && is_highlight)
    RUN(t, recover_highlights_quad_u16, A(source->image), peak_of(source), REST);
  else if (source->kind == QUAD)
    RUN(t, gather_quad_u16, A(source->image), peak_of(source), REST);
  else if (is_highlight)
    RUN(t, recover_highlights, A(source->mosaic), REST);
  else
    RUN(t, gather, A(source->mosaic), REST);
#undef REST
}

window pbh_gather(task *t, const aligned_burst *burst, rect area, int32_t parts) {
  const frame *reference = burst->frames->frames[0];
  int32_t planes = parts * burst->frames->count, rows = area.height + 2, columns = area.width + 2;
  int32_t side = PB_BLOCK_PIXELS;
  array placement = pbh_empty(t, F32, SHAPE(planes, PB_PLACEMENT_FIELDS, rows, columns));
  array samples = pbh_empty(t, U16, SHAPE(planes, rows * side, columns * side));
  window cut = {with_corner(samples, -side, -side), with_corner(placement, -1, -1)};
  const lighting *light = &burst->light;
#define KNOWN                                                                                 \
  A(burst->motion), A(calibration_of(reference)), A(reference->shading), A(light->exposures), \
      A(light->uneven), A(light->lit), area.x, area.y, 0
  if (reference->kind == BAYER)
    RUN(t, place, KNOWN, A(cut.placement));
  else
    RUN(t, place_parts, KNOWN, step_of(reference), A(cut.placement));
#undef KNOWN
  for (int plane = 0; plane < planes; plane++) gather_plane(t, burst, cut, area, plane, false);
  const int32_t *darker = (const int32_t *)burst->highlights.data;
  for (int n = 0; n < burst->highlights.axis[0].extent && pbh_ok(t); n++)
    if (darker[n] >= 0) gather_plane(t, burst, cut, area, darker[n], true);
  return cut;
}

/* Evenly spread runs of blocks along one side of the frame, which do not depend on the crop. */
typedef struct {
  int32_t count, length, starts[PB_PROBES];
} probe_runs;

static probe_runs probes_along(int32_t pixels) {
  int32_t blocks = pixels / PB_BLOCK_PIXELS, panels = blocks / PB_PANEL_BLOCKS;
  if (!panels) return (probe_runs){1, blocks, {}};
  probe_runs runs = {lesser(panels, PB_PROBES), PB_PANEL_BLOCKS - 2, {}};
  for (int n = 0; n < runs.count; n++)
    runs.starts[n] = (2 * n + 1) * panels / (2 * runs.count) * PB_PANEL_BLOCKS + 1;
  return runs;
}

typedef struct {
  const aligned_burst *burst;
  const coarse_alignment *coarse;
  probe_runs across, down;
  array cloud;
} probing;

static void probe(task *t, const void *context, int index) {
  const probing *plan = context;
  rect area = {plan->across.starts[index / plan->down.count],
               plan->down.starts[index % plan->down.count], plan->across.length, plan->down.length};
  aligned_burst burst = *plan->burst;
  burst.motion = pbh_refine_motion(t, plan->coarse, grown(area, 1), false);
  window cut = pbh_gather(t, &burst, area, 1);
  RUN(t, probe_noise, A(cut.samples), A(cut.placement), A(burst.light.exposures), A(burst.noise),
      A(slice(plan->cloud, 1, index)));
}

/* Writes what `fit_noise` makes of some probes. */
static void estimate_noise(task *t, const aligned_burst *burst, const coarse_alignment *coarse,
                           array estimate) {
  probe_runs across = probes_along(burst->frames->width),
             down = probes_along(burst->frames->height);
  int32_t areas = across.count * down.count, points = areas * down.length * across.length * 4;
  array cloud = pbh_empty(t, F32, SHAPE(PB_CLOUD_FIELDS, areas, down.length, across.length, 4));
  pbh_each(t, "prepare", areas, probe, &(probing){burst, coarse, across, down, cloud});
  RUN(t, fit_noise, A(reshaped(cloud, SHAPE(PB_CLOUD_FIELDS, points))),
      burst->frames->frames[0]->kind == PICTURE, A(estimate));
}

aligned_burst pbh_unmeasured(task *t, const stack *frames) {
  static const float levels[] = PB_PLAIN_LEVELS;
  static const int32_t no_frame = -1;
  aligned_burst burst = {.frames = frames};
  burst.noise = pbh_filled(t, (float)PB_PROBE_VARIANCE, SHAPE(2, 3));
  burst.weights = pbh_filled(t, 1, SHAPE(frames->count));
  burst.highlights = wrapped(&no_frame, I32, SHAPE(1));
  burst.levels = wrapped(levels, F32, SHAPE(PB_LEVEL_FIELDS));
  return burst;
}

static void weigh_parts(task *t, aligned_burst *burst) {
  const frame *reference = burst->frames->frames[0];
  array whole = burst->weights;
  burst->tolerance = burst->noise;
  if (reference->kind == BAYER) return;
  burst->weights = pbh_empty(t, F32, SHAPE(burst->frames->count));
  burst->tolerance = pbh_empty(t, F32, SHAPE(2, 3));
  RUN(t, weigh_parts, A(whole), A(burst->noise), step_of(reference),
      reference->kind == PICTURE ? 3 : 1, peak_of(reference), A(burst->weights),
      A(burst->tolerance));
}

aligned_burst pbh_prepare(task *t, const stack *frames, rect area) {
  task pyramids = pbh_branch(t);
  coarse_alignment coarse = pbh_align_coarsely(t, &pyramids, frames);
  aligned_burst burst = pbh_unmeasured(t, frames);
  burst.light = coarse.light;
  burst.motion = pbh_refine_motion(t, &coarse, grown(area, 1), true);
  pbh_stage(t, "prepare");
  array estimate = pbh_empty(t, F32, SHAPE(PB_ESTIMATE_FIELDS)), exposures = burst.light.exposures;
  estimate_noise(t, &burst, &coarse, estimate);
  pbh_release(&pyramids);
  burst.highlights = pbh_empty(t, I32, SHAPE(frames->count));
  burst.levels = pbh_filled(t, 0, SHAPE(PB_LEVEL_FIELDS));
  const frame *reference = frames->frames[0];
  RUN(t, weigh_frames, A(frames->calibrations), A(estimate), A(exposures), A(burst.noise),
      A(burst.weights));
  if (reference->kind == PICTURE && pbh_ok(t)) /* It has no codes for more light. */
    for (int n = 0; n < frames->count; n++) ((int32_t *)burst.highlights.data)[n] = -1;
  else
    RUN(t, choose_highlights, A(burst.light.views), A(exposures), A(burst.light.bands),
        A(burst.light.lit), A(burst.weights), A(burst.highlights));
  RUN(t, measure_levels, A(reference->mosaic), A(calibration_of(reference)), A(reference->shading),
      A(exposures), A(burst.highlights), A(estimate), A(burst.noise), A(burst.weights),
      A(burst.levels));
  weigh_parts(t, &burst);
  int32_t verdict = 0;
  if (reference->kind == PICTURE)
    RUN(t, may_blend, A(burst.motion), A(wrapped(&verdict, I32, SHAPE(1))));
  burst.may_blend = verdict;
  return burst;
}
