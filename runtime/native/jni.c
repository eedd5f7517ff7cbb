/* The native methods of org.pocketburst.core.merge.Host, on the public interface alone. */
#include <stdlib.h>
#include <string.h>

#include "jni_table.h"
#include "pocketburst.h"
#include "support.h"

#define NATIVE(name) Java_org_pocketburst_core_merge_Host_##name
enum { PORTS = 5, LOCAL_REFERENCES = 4 };

/* A Java thread inside a native method, and the Host on which it called that. */
typedef struct {
  JNIEnv *env;
  jobject self;
} caller;

typedef struct {
  pocketburst *burst;
  jmethodID spread, stage, fill, bind, run, take;
  int64_t frame_bytes; /* Of the frame that is being added. */
  int32_t pixel_bytes; /* Of the photo that is being made. */
  caller callers[];    /* For each thread. The first is the one that called into the host. */
} binding;

static binding *bound(int64_t handle) { return (binding *)(intptr_t)handle; }

static pocketburst *enter(JNIEnv *env, jobject self, int64_t handle) {
  bound(handle)->callers[0] = (caller){env, self};
  return bound(handle)->burst;
}

/* A callback may call Java between these two. While an exception is pending, JNI allows almost no
 * call, so the thread's callbacks fail until it is back in Java, which then throws it. */
static int begin_callback(JNIEnv *env) {
  return !ExceptionCheck() && PushLocalFrame(LOCAL_REFERENCES) == 0;
}

static int end_callback(JNIEnv *env) {
  PopLocalFrame(nullptr);
  return ExceptionCheck();
}

static void spread(void *user, int count, pocketburst_work *work, void *job) {
  binding *host = user;
  JNIEnv *env = host->callers[0].env;
  jobject self = host->callers[0].self;
  if (!begin_callback(env)) return;
  int64_t function = (intptr_t)work, argument = (intptr_t)job;
  CallVoidMethod(self, host->spread, count, function, argument);
  end_callback(env);
}

static void stage(void *user, int thread, const char *name) {
  binding *host = user;
  JNIEnv *env = host->callers[thread].env;
  jobject self = host->callers[thread].self;
  if (!begin_callback(env)) return;
  jobject text = name ? NewStringUTF(name) : nullptr;
  if (text || !name) CallVoidMethod(self, host->stage, thread, text);
  end_callback(env);
}

static int fill(void *user, uint16_t *counts) {
  binding *host = user;
  JNIEnv *env = host->callers[0].env;
  if (!begin_callback(env)) return 1;
  jobject buffer = NewDirectByteBuffer(counts, host->frame_bytes);
  if (buffer) CallVoidMethod(host->callers[0].self, host->fill, buffer);
  return end_callback(env) || !buffer;
}

static int bind(binding *host, int thread, const pocketburst_tensor *tensor, int is_output) {
  JNIEnv *env = host->callers[thread].env;
  jobject self = host->callers[thread].self;
  if (!begin_callback(env)) return 1;
  jobject name = NewStringUTF(tensor->name);
  jobject data = name ? NewDirectByteBuffer(tensor->data, (int64_t)tensor->bytes) : nullptr;
  jobject shape = data ? NewLongArray(tensor->rank) : nullptr;
  if (shape) {
    SetLongArrayRegion(shape, 0, tensor->rank, tensor->shape);
    CallVoidMethod(self, host->bind, thread, name, is_output, data, tensor->type, shape);
  }
  return end_callback(env) || !shape;
}

static int run(void *user, int thread, const pocketburst_tensor *inputs, int input_count,
               const pocketburst_tensor *outputs, int output_count) {
  binding *host = user;
  JNIEnv *env = host->callers[thread].env;
  jobject self = host->callers[thread].self;
  for (int i = 0; i < input_count; i++)
    if (bind(host, thread, &inputs[i], 0)) return 1;
  for (int i = 0; i < output_count; i++)
    if (bind(host, thread, &outputs[i], 1)) return 1;
  CallVoidMethod(self, host->run, thread);
  return ExceptionCheck();
}

static int take(void *user, int thread, const pocketburst_tile *tile) {
  binding *host = user;
  JNIEnv *env = host->callers[thread].env;
  jobject self = host->callers[thread].self;
  if (!begin_callback(env)) return 1;
  pocketburst_rect place = tile->place;
  int32_t stride = (int32_t)tile->stride_bytes;
  int64_t bytes = (int64_t)stride * (place.height - 1) + host->pixel_bytes * place.width;
  jobject pixels = NewDirectByteBuffer((void *)tile->pixels, bytes);
  if (pixels)
    CallVoidMethod(self, host->take, thread, place.x, place.y, place.width, place.height, pixels,
                   stride, tile->done, tile->total);
  return end_callback(env) || !pixels;
}

static pocketburst_photo photo_of(JNIEnv *env, int64_t handle, jobject view) {
  int32_t v[8];
  GetIntArrayRegion(view, 0, 8, v);
  pocketburst_photo photo = {
      .reference = v[0],
      .region = {v[1], v[2], v[3], v[4]},
      .color = (pocketburst_color)v[5],
      .look = (pocketburst_look)v[6],
      .user = bound(handle),
      .take = take,
  };
  memcpy(&photo.exposure, &v[7], sizeof photo.exposure);
  bound(handle)->pixel_bytes = photo.color == POCKETBURST_SRGB8 ? 3 : 6;
  return photo;
}

EXPORT int64_t NATIVE(create)(JNIEnv *env, jobject self, int32_t threads) {
  binding *host = calloc(1, sizeof *host + (size_t)threads * sizeof(caller));
  jobject type = GetObjectClass(self);
  pocketburst_threads lent = {host, threads, spread, stage};
  if (host && (host->spread = GetMethodID(type, "spread", "(IJJ)V")) &&
      (host->stage = GetMethodID(type, "stage", "(ILjava/lang/String;)V")) &&
      (host->fill = GetMethodID(type, "fill", "(Ljava/nio/ByteBuffer;)V")) &&
      (host->bind = GetMethodID(type, "bind", "(ILjava/lang/String;ZLjava/nio/ByteBuffer;I[J)V")) &&
      (host->run = GetMethodID(type, "run", "(I)V")) &&
      (host->take = GetMethodID(type, "take", "(IIIIILjava/nio/ByteBuffer;III)V")) &&
      pocketburst_create(&lent, &host->burst) == POCKETBURST_OK)
    return (intptr_t)host;
  free(host);
  return 0;
}

EXPORT void NATIVE(work)(JNIEnv *env, jobject self, int64_t handle, int64_t work, int64_t job,
                         int32_t thread) {
  caller *slot = &bound(handle)->callers[thread], outer = *slot;
  *slot = (caller){env, self};
  ((pocketburst_work *)(intptr_t)work)((void *)(intptr_t)job, thread);
  *slot = outer;
}

EXPORT int32_t NATIVE(keep)(JNIEnv *env, jobject self, int64_t handle, int32_t frames) {
  return pocketburst_keep(enter(env, self, handle), frames);
}

/* Another thread may be inside the host, so this one does not enter it. */
EXPORT void NATIVE(cancel)(JNIEnv *, jobject, int64_t handle) {
  pocketburst_cancel(bound(handle)->burst);
}

static const uint8_t *plane(JNIEnv *env, jobject planes, int32_t index) {
  jobject buffer = GetObjectArrayElement(planes, index);
  return buffer ? GetDirectBufferAddress(buffer) : nullptr;
}

EXPORT int32_t NATIVE(addFrame)(JNIEnv *env, jobject self, int64_t handle, jobject sizes,
                                jobject values, jobject shading, jobject layout, jobject planes) {
  int32_t s[6], l[5];
  float v[27];
  GetIntArrayRegion(sizes, 0, 6, s);
  GetIntArrayRegion(layout, 0, 5, l);
  const uint8_t *data = plane(env, planes, 0);
  GetFloatArrayRegion(values, 0, 27, v);
  pocketburst_frame frame = {
      .format = (pocketburst_format)l[0],
      .data = data,
      .stride_bytes = (size_t)l[1],
      .left = l[2],
      .chroma = {plane(env, planes, 1), plane(env, planes, 2), (size_t)l[3], l[4], 0, 0},
      .fill = data ? nullptr : fill,
      .user = bound(handle),
      .width = s[0],
      .height = s[1],
      .pattern = (pocketburst_pattern)s[2],
      .is_quad = s[3],
      .shading_columns = s[4],
      .shading_rows = s[5],
      .black = {v[0], v[1], v[2], v[3]},
      .white = v[4],
      .exposure = v[5],
      .shot = {v[6], v[7], v[8]},
      .read = {v[9], v[10], v[11]},
      .neutral = {v[12], v[13], v[14]},
      .baseline_exposure = v[24],
      .exposure_bias = v[25],
      .is_manual = v[26] != 0,
  };
  memcpy(frame.camera_to_srgb, v + 15, sizeof frame.camera_to_srgb);
  bound(handle)->frame_bytes = (int64_t)frame.width * frame.height * 2;
  float *gains = shading ? GetFloatArrayElements(shading, nullptr) : nullptr;
  if (shading && !gains) return POCKETBURST_NO_MEMORY;
  frame.shading = gains;
  pocketburst_status status = pocketburst_add_frame(enter(env, self, handle), &frame);
  if (gains) ReleaseFloatArrayElements(shading, gains, JNI_ABORT);
  return status;
}

EXPORT int32_t NATIVE(sharpest)(JNIEnv *env, jobject self, int64_t handle, jobject index) {
  int32_t found;
  pocketburst_status status = pocketburst_sharpest(enter(env, self, handle), &found);
  if (status == POCKETBURST_OK && !ExceptionCheck()) SetIntArrayRegion(index, 0, 1, &found);
  return status;
}

EXPORT int32_t NATIVE(preview)(JNIEnv *env, jobject self, int64_t handle, jobject view) {
  pocketburst_photo photo = photo_of(env, handle, view);
  return pocketburst_preview(enter(env, self, handle), &photo);
}

EXPORT int32_t NATIVE(render)(JNIEnv *env, jobject self, int64_t handle, jobject view,
                              jobject sizes, float strength, jobject rejection, jobject types,
                              jobject scales, jobject zero_points) {
  int32_t s[10], type[PORTS], zero_point[PORTS];
  float scale[PORTS];
  GetIntArrayRegion(sizes, 0, 10, s);
  GetIntArrayRegion(types, 0, PORTS, type);
  GetFloatArrayRegion(scales, 0, PORTS, scale);
  GetIntArrayRegion(zero_points, 0, PORTS, zero_point);
  pocketburst_network network = {
      .version = s[0],
      .scale = s[1],
      .tile = s[2],
      .halo = s[3],
      .flexible = s[4],
      .grid = s[5],
      .coarse_blurs = s[6],
      .steps = s[7],
      .seed = (uint32_t)s[8],
      .strength = strength,
      .correct = s[9],
      .rejection_length = (size_t)GetArrayLength(rejection),
      .user = bound(handle),
      .run = run,
  };
  pocketburst_port *ports[PORTS] = {&network.features, &network.detail, &network.noisy,
                                    &network.change, &network.state};
  for (int i = 0; i < PORTS; i++)
    *ports[i] = (pocketburst_port){(pocketburst_type)type[i], scale[i], zero_point[i]};
  pocketburst_photo photo = photo_of(env, handle, view);
  float *rule = GetFloatArrayElements(rejection, nullptr);
  if (!rule) return POCKETBURST_NO_MEMORY;
  network.rejection = rule;
  pocketburst_status status = pocketburst_render(enter(env, self, handle), &network, &photo);
  ReleaseFloatArrayElements(rejection, rule, JNI_ABORT);
  return status;
}

EXPORT jobject NATIVE(message)(JNIEnv *env, jobject self, int64_t handle) {
  return NewStringUTF(pocketburst_message(enter(env, self, handle)));
}

EXPORT void NATIVE(destroy)(JNIEnv *env, jobject self, int64_t handle) {
  if (handle) pocketburst_destroy(enter(env, self, handle));
  free(bound(handle));
}
