/* Preloaded into a test's child, it makes one allocation fail, or the starting of threads. It needs glibc. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
void __libc_free(void *);

/* The test sets these. An allocation counts if the watched code asks for it, or if it is large. */
long watched_start, watched_end, large = INT64_MAX;
long countdown;         /* the allocation that takes it to 0 fails */
long threads_left = -1; /* none starts while it is 0 */

long live; /* blocks and mappings that the watched code holds */
static void *blocks[1 << 14];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

#define IS_WATCHED \
    ((long)__builtin_return_address(0) >= watched_start && (long)__builtin_return_address(0) < watched_end)

static bool fails(bool is_watched, size_t size) {
    if (countdown <= 0 || !(is_watched || size >= (size_t)large) || --countdown) return false;
    errno = ENOMEM;
    return true;
}

static void *noted(bool is_watched, void *block) {
    if (!is_watched || !block || block == MAP_FAILED) return block;
    pthread_mutex_lock(&lock);
    blocks[live++] = block;
    pthread_mutex_unlock(&lock);
    return block;
}

static void forget(void *block) {
    if (!live) return;
    pthread_mutex_lock(&lock);
    for (long i = 0; i < live; i++) {
        if (blocks[i] == block) blocks[i] = blocks[--live];
    }
    pthread_mutex_unlock(&lock);
}

void *malloc(size_t size) { return fails(IS_WATCHED, size) ? NULL : noted(IS_WATCHED, __libc_malloc(size)); }

void *calloc(size_t count, size_t size) {
    return fails(IS_WATCHED, count * size) ? NULL : noted(IS_WATCHED, __libc_calloc(count, size));
}

void *realloc(void *block, size_t size) {
    if (fails(IS_WATCHED, size)) return NULL;
    forget(block);
    return noted(IS_WATCHED, __libc_realloc(block, size));
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    *block = fails(IS_WATCHED, size) ? NULL : noted(IS_WATCHED, __libc_memalign(alignment, size));
    return *block ? 0 : ENOMEM;
}

void free(void *block) {
    forget(block);
    __libc_free(block);
}

void *mmap(void *at, size_t size, int protection, int flags, int file, off_t offset) {
    if (fails(IS_WATCHED, size)) return MAP_FAILED;
    return noted(IS_WATCHED, (void *)syscall(SYS_mmap, at, size, protection, flags, file, offset));
}

void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));

int munmap(void *at, size_t size) {
    forget(at);
    return (int)syscall(SYS_munmap, at, size);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *settings, void *(*work)(void *), void *argument) {
    if (!threads_left) return EAGAIN;
    if (threads_left > 0) threads_left--;
    return ((__typeof__(pthread_create) *)dlsym(RTLD_NEXT, "pthread_create"))(thread, settings, work,
                                                                              argument);
}
