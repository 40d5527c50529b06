/* run_plans THREADS STEM...
 *
 * Runs each STEM.plan once for each set of inputs in STEM.in, in train mode if it has one. STEM.out gets the
 * last outputs, and any trained weights. A tensor in either file is a line "SIZE NAME", then its bytes. */
#include <stdio.h>
#include <stdlib.h>

#include "include/lite.h"

static lite_error error;
static const char *stem;

static void require(int holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "%s: %s\n", stem, otherwise);
    exit(1);
}

static void check(lite_status status) { require(status == LITE_OK, error.message); }

static const char *path(const char *suffix) {
    static char text[4096];
    snprintf(text, sizeof text, "%s.%s", stem, suffix);
    return text;
}

static void read_inputs(lite_session *session, FILE *file) {
    size_t count, size;
    char name[256];
    for (lite_session_inputs(session, &count); count; count--) {
        require(fscanf(file, "%zu %255s", &size, name) == 2 && getc(file) == '\n', "an input is missing");
        void *data = malloc(size + 1);
        require(data && fread(data, 1, size, file) == size, "an input is cut short");
        check(lite_session_set_input(session, name, data, size, &error));
        free(data);
    }
}

static void write_tensors(const lite_tensor *tensors, size_t count, FILE *file) {
    for (const lite_tensor *tensor = tensors; count--; tensor++) {
        fprintf(file, "%zu %s\n", tensor->size, tensor->name);
        if (tensor->size) fwrite(tensor->data, 1, tensor->size, file);
    }
}

static void run_plan(const lite_options *options) {
    lite_plan *plan;
    lite_session *session;
    check(lite_plan_open(path("plan"), &plan, &error));
    check(lite_session_create(plan, options, &session, &error));
    require(lite_session_isa(session) == LITE_ISA_NEON, "NEON was not chosen");
    if (lite_plan_trains(plan)) check(lite_session_train(session, &error));
    FILE *in = fopen(path("in"), "rb"), *out = fopen(path("out"), "wb");
    require(in && out, "a file cannot be opened");
    do {
        read_inputs(session, in);
        check(lite_session_run(session, &error));
    } while (ungetc(getc(in), in) != EOF);

    size_t count;
    const lite_tensor *tensors = lite_session_outputs(session, &count);
    write_tensors(tensors, count, out);
    tensors = lite_session_weights(session, &count);
    if (lite_plan_trains(plan)) write_tensors(tensors, count, out);
    fclose(in);
    fclose(out);
    lite_session_destroy(session);
    lite_plan_close(plan);
}

/* Whether a denormal result is kept, as it is until a run flushes them. */
static int keeps_denormals(void) {
    volatile float least = 0x1p-126f, half = least / 2;
    return half != 0;
}

int main(int count, char **arguments) {
    lite_options options = lite_default_options();
    options.threads = atoi(arguments[1]);
    for (int i = 2; i < count; i++) {
        puts(stem = arguments[i]);
        fflush(stdout); /* so that a crash can be placed */
        run_plan(&options);
        require(keeps_denormals(), "the floating-point mode was not restored");
    }
    return 0;
}
