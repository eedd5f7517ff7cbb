/* What TFLite's library for Android on x86-64 takes from Android and glibc lacks. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { ANDROID_PAGESIZE = 39, ANDROID_PAGE_SIZE = 40 };

char __sF[3 * 152];
int *__errno(void) { return &errno; }
size_t __strlen_chk(const char *text, size_t room) { return strlen(text); }
int __system_property_get(const char *name, char *value) { return *value = 0; }
int __android_log_vprint(void) { return 0; }
void android_set_abort_message(const char *message) {}

/* Android numbers sysconf's names differently. TFLite asks for the page's size and the processors.
 */
long SYSCONF(int name) {
  return name == ANDROID_PAGESIZE || name == ANDROID_PAGE_SIZE ? sysconf(_SC_PAGESIZE)
                                                               : sysconf(_SC_NPROCESSORS_ONLN);
}
