/* Failures, memory and threads. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "host.h"

struct block {
  struct block *next;
  size_t bytes;
  max_align_t data[];
};

task pbh_begin(pocketburst *burst) {
  burst->status = POCKETBURST_OK;
  burst->message[0] = '\0';
  return (task){.burst = burst};
}

pocketburst_status pbh_end(task *t) {
  pbh_release(t);
  pbh_stage(t, nullptr);
  if (t->burst->status == POCKETBURST_CANCELLED) t->burst->cancelled = false;
  return (pocketburst_status)t->burst->status;
}

bool pbh_ok(task *t) {
  if (t->burst->cancelled) pbh_fail(t, POCKETBURST_CANCELLED, "cancelled");
  return t->burst->status == POCKETBURST_OK;
}

void pbh_fail(task *t, pocketburst_status status, const char *format, ...) {
  int before = POCKETBURST_OK;
  if (!atomic_compare_exchange_strong(&t->burst->status, &before, status)) return;
  va_list values;
  va_start(values, format);
  vsnprintf(t->burst->message, sizeof t->burst->message, format, values);
  va_end(values);
}

void pbh_check_kernel(task *t, const char *name, int result) {
  if (result == halide_error_code_out_of_memory)
    pbh_fail(t, POCKETBURST_NO_MEMORY, "not enough memory for the %s kernel", name);
  else if (result)
    pbh_fail(t, POCKETBURST_KERNEL_FAILED, "the %s kernel refused its input: %s", name,
             pb_kernel_error());
}

void pbh_stage(task *t, const char *name) {
  const pocketburst_threads *threads = &t->burst->threads;
  if (threads->stage) threads->stage(threads->user, t->thread, name);
}

/* A task's blocks form a list. Those after `last_used` are left from an earlier step, which asked
 * for much the same sizes in the same order, so a tile seldom allocates or faults in fresh pages.
 */
array pbh_empty(task *t, element type, shape sizes) {
  if (!pbh_ok(t)) return wrapped(nullptr, type, sizes);
  size_t bytes = shape_bytes(type, sizes);
  struct block **link = t->last_used ? &t->last_used->next : &t->blocks, *spare = *link;
  if (!spare || spare->bytes < bytes) {
    struct block *next = spare ? spare->next : nullptr;
    free(spare);
    if (!(*link = malloc(sizeof **link + bytes))) {
      *link = next;
      pbh_fail(t, POCKETBURST_NO_MEMORY, "not enough memory for %zu bytes", bytes);
      return wrapped(nullptr, type, sizes);
    }
    (*link)->next = next;
    (*link)->bytes = bytes;
  }
  t->last_used = *link;
  return wrapped((*link)->data, type, sizes);
}

array pbh_filled(task *t, float value, shape sizes) {
  array filled = pbh_empty(t, F32, sizes);
  size_t count = filled.data ? shape_bytes(F32, sizes) / sizeof value : 0;
  for (size_t n = 0; n < count; n++) ((float *)filled.data)[n] = value;
  return filled;
}

void pbh_release(task *t) {
  for (struct block *next; t->blocks; t->blocks = next) {
    next = t->blocks->next;
    free(t->blocks);
  }
  t->last_used = nullptr;
}

typedef struct {
  pocketburst *burst;
  const char *stage;
  step_function *step;
  const void *context;
  int count;
  atomic_int next;
} loop;

static void work(void *job, int thread) {
  loop *shared = job;
  task own = {.burst = shared->burst, .thread = thread};
  for (int index; pbh_ok(&own) && (index = shared->next++) < shared->count;
       own.last_used = nullptr) {
    pbh_stage(&own, shared->stage);
    shared->step(&own, shared->context, index);
  }
  pbh_release(&own);
  pbh_stage(&own, nullptr);
}

void pbh_each(task *t, const char *stage, int count, step_function *step, const void *context) {
  const pocketburst_threads *threads = &t->burst->threads;
  loop shared = {t->burst, stage, step, context, count, 0};
  if (!pbh_ok(t)) return;
  if (count > 1 && threads->count > 1)
    threads->spread(threads->user, lesser(count, threads->count), work, &shared);
  else
    work(&shared, 0);
  if (shared.next < count) pbh_fail(t, POCKETBURST_CALLBACK_FAILED, "spread ran no thread");
  pbh_stage(t, stage);
}
