#define _GNU_SOURCE
#define _DARWIN_C_SOURCE
#include "embed/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/error.h"

enum { LONGEST_PATH = 4096, DRAFT_ATTEMPTS = 100 };

lite_status lite_map_file(const char *path, mapped_file *file, lite_error *error) {
    *file = (mapped_file){0};
    if (!path) return lite_fail(error, LITE_INPUT_ERROR, -1, "the path is NULL");
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return lite_fail(error, LITE_INPUT_ERROR, -1, "'%s' cannot be opened: %s", path, strerror(errno));
    struct stat facts;
    lite_status status = LITE_OK;
    if (fstat(descriptor, &facts) || !S_ISREG(facts.st_mode)) {
        status = lite_fail(error, LITE_INPUT_ERROR, -1, "'%s' is not a plain file", path);
    } else if (facts.st_size) {
        void *data = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (data == MAP_FAILED) {
            status =
                lite_fail(error, LITE_RESOURCE_ERROR, -1, "'%s' cannot be mapped: %s", path, strerror(errno));
        } else {
            *file = (mapped_file){data, (size_t)facts.st_size};
        }
    }
    close(descriptor);
    return status;
}

void lite_unmap_file(mapped_file file) {
    if (file.data) munmap(file.data, file.size);
}

void lite_release_pages(mapped_file file) {
    if (file.data) madvise(file.data, file.size, MADV_DONTNEED);
}

static bool write_all(void *descriptor, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        size_t most = size - done < 1 << 30 ? size - done : 1 << 30; /* some systems refuse more */
        ssize_t count = write(*(int *)descriptor, (const char *)data + done, most);
        if (count < 0 && errno != EINTR) return false;
        if (count > 0) done += (size_t)count;
    }
    return true;
}

lite_status lite_replace_file(const char *path, byte_source *source, const void *subject, lite_error *error) {
    char draft[LONGEST_PATH];
    int descriptor = -1;
    if (!path || strlen(path) > sizeof draft - 32)
        return lite_fail(error, LITE_INPUT_ERROR, -1, "the path is NULL or too long");
    for (int attempt = 0; descriptor < 0; attempt++) {
        snprintf(draft, sizeof draft, "%s.%ld-%d.part", path, (long)getpid(), attempt);
        descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor < 0 && (errno != EEXIST || attempt == DRAFT_ATTEMPTS))
            return lite_fail(error, LITE_INPUT_ERROR, -1, "'%s' cannot be written: %s", path,
                             strerror(errno));
    }
    int cause = source(subject, write_all, &descriptor) && !fsync(descriptor) ? 0 : errno;
    if (close(descriptor) && !cause) cause = errno;
    if (!cause && rename(draft, path)) cause = errno;
    if (!cause) return LITE_OK;
    unlink(draft);
    return lite_fail(error, LITE_RESOURCE_ERROR, -1, "'%s' cannot be written: %s", path, strerror(cause));
}
