/* Moves the network's picture toward the samples, by one step of back-projection. */
#include "host.h"

detail pbh_corrected(task *t, const merged_window *merged, detail lacking, int32_t scale) {
  pbh_stage(t, "correct");
  array change = lacking.base;
  shape size = {change.rank, {}};
  for (int n = 0; n < change.rank; n++) size.extent[n] = change.axis[n].extent;
  change.data = pbh_empty(t, change.type, size).data;
  pocketburst_port port = {POCKETBURST_UINT8, PB_CORRECTION_SCALE, PB_CORRECTION_ZERO};
#define ARGUMENTS                                                                                  \
  A(lacking.base), PORT(lacking.base_port), A(lacking.change), PORT(lacking.change_port),          \
      lacking.strength, A(merged->window.samples), A(merged->window.placement), A(merged->trust), \
      A(merged->maps), A(merged->weights), A(merged->burst->noise), PORT(port), A(change)
  if (scale == 2)
    RUN_FOR(t, change, correct_x2_u8, correct_x2_f32, ARGUMENTS);
  else
    RUN_FOR(t, change, correct_x4_u8, correct_x4_f32, ARGUMENTS);
#undef ARGUMENTS
  return (detail){lacking.base, change, lacking.base_port, port, 1};
}
