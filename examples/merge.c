/* Merges RAW10 frames into a PPM file, with the network on ONNX Runtime's C API. docs/native.md
 * says how to build it.
 *
 *   merge BUNDLE WIDTH HEIGHT OUT.ppm FRAME...
 *
 * Each frame is a file of rows as a camera gives them, with any padding. The last eight are kept,
 * as a camera with zero shutter lag would. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bundle.h"
#include "onnxruntime_c_api.h"
#include "pocketburst.h"

enum { THREADS = 4, KEPT_FRAMES = 8, SCALE = 2, MAX_TENSORS = 5 };

static void fail(const char *subject, const char *cause) {
  fprintf(stderr, "%s: %s\n", subject, cause);
  exit(1);
}

static void check(pocketburst *burst, pocketburst_status status) {
  if (status) fail("pocketburst", pocketburst_message(burst));
}

/* Threads ------------------------------------------------------------------------------------ */

typedef struct {
  pocketburst_work *work;
  void *job;
  int index;
  pthread_t thread;
} share;

static void *start(void *own) {
  share *mine = own;
  mine->work(mine->job, mine->index);
  return nullptr;
}

static void spread(void *, int count, pocketburst_work *work, void *job) {
  share shares[THREADS];
  int started = 1;
  for (; started < count; started++) {
    shares[started] = (share){.work = work, .job = job, .index = started};
    if (pthread_create(&shares[started].thread, nullptr, start, &shares[started])) break;
  }
  work(job, 0);
  while (--started) pthread_join(shares[started].thread, nullptr);
}

/* The network -------------------------------------------------------------------------------- */

typedef struct {
  const OrtApi *api;
  OrtEnv *environment;
  OrtMemoryInfo *memory;
  OrtSession *session;
} runtime;

static int has_failed(const runtime *ort, OrtStatus *status) {
  if (!status) return 0;
  fprintf(stderr, "ONNX Runtime: %s\n", ort->api->GetErrorMessage(status));
  ort->api->ReleaseStatus(status);
  return 1;
}

static runtime load(const char *folder, const char *file) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", folder, file);
  const OrtApi *api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  if (!api) fail("ONNX Runtime", "the library is older than its header");
  runtime ort = {.api = api};
  OrtSessionOptions *options;
  if (has_failed(&ort, api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "merge", &ort.environment)) ||
      has_failed(&ort, api->DisableTelemetryEvents(ort.environment)) ||
      has_failed(&ort, api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeCPU, &ort.memory)) ||
      has_failed(&ort, api->CreateSessionOptions(&options)) ||
      has_failed(&ort, api->SetIntraOpNumThreads(options, 1)) || /* Each thread has a tile. */
      has_failed(&ort, api->CreateSession(ort.environment, path, options, &ort.session)))
    fail(path, "cannot be loaded");
  api->ReleaseSessionOptions(options);
  return ort;
}

/* ONNX Runtime reads and writes the library's memory without a copy. */
static int run(void *user, int /* thread */, const pocketburst_tensor *inputs, int input_count,
               const pocketburst_tensor *outputs, int output_count) {
  static const ONNXTensorElementDataType types[] = {
      [POCKETBURST_FLOAT32] = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
      [POCKETBURST_UINT8] = ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,
      [POCKETBURST_INT8] = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8};
  const runtime *ort = user;
  const char *names[MAX_TENSORS];
  OrtValue *values[MAX_TENSORS] = {};
  int count = input_count + output_count, failed = 0;
  for (int n = 0; n < count && !failed; n++) {
    const pocketburst_tensor *one = n < input_count ? &inputs[n] : &outputs[n - input_count];
    names[n] = one->name;
    failed = has_failed(ort, ort->api->CreateTensorWithDataAsOrtValue(
                                 ort->memory, one->data, one->bytes, one->shape, one->rank,
                                 types[one->type], &values[n]));
  }
  failed = failed ||
           has_failed(ort, ort->api->Run(ort->session, nullptr, names,
                                         (const OrtValue *const *)values, input_count,
                                         names + input_count, output_count, values + input_count));
  for (int n = 0; n < count; n++) ort->api->ReleaseValue(values[n]);
  return failed;
}

/* Frames and the photo ----------------------------------------------------------------------- */

static void add(pocketburst *burst, const char *path, int width, int height) {
  FILE *file = fopen(path, "rb");
  long bytes = file && !fseek(file, 0, SEEK_END) ? ftell(file) : 0;
  void *rows = bytes > 0 ? malloc(bytes) : nullptr;
  if (!rows || fseek(file, 0, SEEK_SET) || fread(rows, bytes, 1, file) != 1)
    fail(path, "cannot be read");
  /* A camera states its own calibration with each frame. Noise that is left out is estimated. */
  pocketburst_frame frame = {
      .format = POCKETBURST_RAW10,
      .data = rows,
      .stride_bytes = bytes / height,
      .width = width,
      .height = height,
      .pattern = POCKETBURST_RGGB,
      .black = {64, 64, 64, 64},
      .white = 1023,
      .neutral = {0.5f, 1, 0.625f},
      .camera_to_srgb = {1, 0, 0, 0, 1, 0, 0, 0, 1},
  };
  if (pocketburst_add_frame(burst, &frame)) fail(path, pocketburst_message(burst));
  free(rows);
  fclose(file);
}

typedef struct {
  uint8_t *pixels;
  size_t stride;
} canvas;

static int paste(void *user, int /* thread */, const pocketburst_tile *tile) {
  canvas *photo = user;
  pocketburst_rect place = tile->place;
  for (int y = 0; y < place.height; y++)
    memcpy(photo->pixels + (place.y + y) * photo->stride + 3 * place.x,
           tile->pixels + y * tile->stride_bytes, 3 * place.width);
  printf("%d of %d\n", tile->done, tile->total);
  return 0;
}

int main(int count, char **words) {
  int width = count > 5 ? atoi(words[2]) : 0, height = count > 5 ? atoi(words[3]) : 0;
  if (width < 1 || height < 1) fail("usage", "merge BUNDLE WIDTH HEIGHT OUT.ppm FRAME...");

  pocketburst *burst;
  check(nullptr,
        pocketburst_create(&(pocketburst_threads){.count = THREADS, .spread = spread}, &burst));
  check(burst, pocketburst_keep(burst, KEPT_FRAMES));
  for (int n = 5; n < count; n++) add(burst, words[n], width, height);

  pocketburst_network network;
  const char *file = pocketburst_bundle_graph(SCALE, POCKETBURST_BUNDLE_HAS_REFINER, &network);
  if (!file) fail(words[1], "was exported without this scale");
  runtime ort = load(words[1], file);
  network.user = &ort;
  network.run = run;

  canvas result = {.stride = (size_t)3 * SCALE * width};
  if (!(result.pixels = malloc(result.stride * SCALE * height))) fail(words[4], "is too large");
  pocketburst_photo photo = {.region = {0, 0, width, height}, .user = &result, .take = paste};
  check(burst, pocketburst_sharpest(burst, &photo.reference));
  check(burst, pocketburst_render(burst, &network, &photo));

  FILE *out = fopen(words[4], "wb");
  if (!out || fprintf(out, "P6 %d %d 255\n", SCALE * width, SCALE * height) < 0 ||
      fwrite(result.pixels, result.stride * SCALE * height, 1, out) != 1 || fclose(out))
    fail(words[4], "cannot be written");
  free(result.pixels);
  pocketburst_destroy(burst);
  ort.api->ReleaseSession(ort.session);
  ort.api->ReleaseMemoryInfo(ort.memory);
  ort.api->ReleaseEnv(ort.environment);
}
