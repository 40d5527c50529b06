#ifndef LITE_RUNTIME_ERROR_H
#define LITE_RUNTIME_ERROR_H

#include <stdarg.h>
#include <stdio.h>

#include "include/lite.h"

/* Fills in `error`, which may be NULL, and returns `status`. */
__attribute__((format(printf, 4, 5))) static inline lite_status lite_fail(lite_error *error,
                                                                          lite_status status, int64_t step,
                                                                          const char *format, ...) {
    if (error) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(error->message, sizeof error->message, format, arguments);
        va_end(arguments);
        error->step = step;
    }
    return status;
}

#endif
