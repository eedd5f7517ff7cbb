/* The JNI functions that jni.c calls. The JNI specification fixes each one's index in the table of
 * functions, so the library builds for every platform with no JDK and no Android NDK. */
#include <stdint.h>

typedef void (*jni_function)(void);
typedef const jni_function *JNIEnv;
typedef struct jni_object *jobject;
typedef struct jni_method *jmethodID;
enum { JNI_ABORT = 2 };

#define JNI(index, result, ...) ((result (*)(JNIEnv *, __VA_ARGS__))(*env)[index])

/* Each takes the `env` that is in scope. */
#define PushLocalFrame(...) JNI(19, int32_t, int32_t)(env, __VA_ARGS__)
#define PopLocalFrame(...) JNI(20, jobject, jobject)(env, __VA_ARGS__)
#define GetObjectClass(...) JNI(31, jobject, jobject)(env, __VA_ARGS__)
#define GetMethodID(...) JNI(33, jmethodID, jobject, const char *, const char *)(env, __VA_ARGS__)
#define CallVoidMethod(...) JNI(61, void, jobject, jmethodID, ...)(env, __VA_ARGS__)
#define NewStringUTF(...) JNI(167, jobject, const char *)(env, __VA_ARGS__)
#define GetArrayLength(...) JNI(171, int32_t, jobject)(env, __VA_ARGS__)
#define GetObjectArrayElement(...) JNI(173, jobject, jobject, int32_t)(env, __VA_ARGS__)
#define NewLongArray(...) JNI(180, jobject, int32_t)(env, __VA_ARGS__)
#define GetFloatArrayElements(...) JNI(189, float *, jobject, uint8_t *)(env, __VA_ARGS__)
#define ReleaseFloatArrayElements(...) JNI(197, void, jobject, float *, int32_t)(env, __VA_ARGS__)
#define GetIntArrayRegion(...) \
  JNI(203, void, jobject, int32_t, int32_t, int32_t *)(env, __VA_ARGS__)
#define GetFloatArrayRegion(...) \
  JNI(205, void, jobject, int32_t, int32_t, float *)(env, __VA_ARGS__)
#define SetIntArrayRegion(...) \
  JNI(211, void, jobject, int32_t, int32_t, const int32_t *)(env, __VA_ARGS__)
#define SetLongArrayRegion(...) \
  JNI(212, void, jobject, int32_t, int32_t, const int64_t *)(env, __VA_ARGS__)
#define ExceptionCheck() ((uint8_t (*)(JNIEnv *))(*env)[228])(env)
#define NewDirectByteBuffer(...) JNI(229, jobject, void *, int64_t)(env, __VA_ARGS__)
#define GetDirectBufferAddress(...) JNI(230, void *, jobject)(env, __VA_ARGS__)
