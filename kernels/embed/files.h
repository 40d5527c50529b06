#ifndef LITE_EMBED_FILES_H
#define LITE_EMBED_FILES_H

#include <stdbool.h>

#include "include/lite.h"

typedef struct {
    void *data; /* NULL for an empty file */
    size_t size;
    int descriptor;   /* open if there are data */
    int64_t modified; /* when it was last written to, as it was mapped */
} mapped_file;

lite_status lite_map_file(const char *path, mapped_file *file, lite_error *error);
void lite_unmap_file(mapped_file file);

/* Fails if it has been written to since it was mapped. Reading it could then be a bus error. */
lite_status lite_require_unchanged(mapped_file file, lite_error *error);

/* Lets the system take back the pages that were read. They return when read again. */
void lite_release_pages(mapped_file file);

/* Takes the next bytes of something, and says whether that worked. */
typedef bool byte_sink(void *context, const void *data, size_t size);
typedef bool byte_source(const void *subject, byte_sink *sink, void *context);

/* A reader sees the old file or all of the new one. */
lite_status lite_replace_file(const char *path, byte_source *source, const void *subject, lite_error *error);

#endif
