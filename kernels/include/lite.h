/* Lite's kernel library: verifies programs and runs them on a thread pool.
 *
 * Nothing here prints, aborts or keeps global state, and a run allocates nothing. A program is
 * immutable once loaded, so threads may share it; a pool serves one run at a time.
 *
 * Python's cffi module is generated from the part between the two markers, so that part holds
 * declarations only. */
#ifndef LITE_H
#define LITE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* cffi begin */

typedef enum {
    LITE_OK = 0,
    LITE_MODEL_ERROR = 1,       /* a damaged or unsafe file or program */
    LITE_UNSUPPORTED_ERROR = 2, /* valid, but beyond this version */
    LITE_INPUT_ERROR = 3,       /* a wrong argument, or an index out of range in the data */
    LITE_STATE_ERROR = 4,
    LITE_RESOURCE_ERROR = 5, /* out of memory, or a buffer too small */
    LITE_CANCELLED = 6,
} lite_status;

/* Filled in by a call that fails. */
typedef struct {
    int64_t step; /* the step at fault, or -1 */
    char message[160];
} lite_error;

/* ---- The CPU ---- */

typedef enum {
    LITE_ISA_SCALAR = 0,
    LITE_ISA_AVX2 = 1,
    LITE_ISA_AVX512 = 2,
    LITE_ISA_NEON = 3,
    LITE_ISA_AVX_VNNI = 4, /* AVX2 with integer dot products. AVX-512 uses its own where the CPU has them */
} lite_isa;

/* Whether this library was built with kernels for `isa` and this CPU can run them. */
int lite_isa_available(lite_isa isa);

/* Whether `isa` multiplies bfloat16 numbers in hardware on this CPU. Steps that use them run without, slowly.
 */
int lite_has_bf16(lite_isa isa);

typedef enum {
    LITE_CORE_BIG = 0,
    LITE_CORE_MID = 1,
    LITE_CORE_LITTLE = 2,
} lite_core_class;

enum { LITE_MAX_CORES = 1024 };

/* Writes the cores in the calling thread's affinity mask, and returns how many. */
int lite_allowed_cores(int cores[LITE_MAX_CORES]);

/* Classes `count` cores by their speed. Cores that are all alike are all big. `root` stands
 * before /sys and /proc, here and below; it is "" except in tests. */
void lite_classify_cores(const char *root, const int *cores, int count, lite_core_class *classes);

/* The cores' worth of time that this process's cgroups grant it, or 0 if they set no limit. */
double lite_cpu_quota(const char *root);

/* ---- The thread pool ---- */

typedef struct lite_pool lite_pool;

/* Makes a pool of `threads` threads, the caller of a run being one. If the system refuses some, the
 * others do their work. The pool survives fork: the child's first run starts new workers. */
lite_status lite_pool_create(int threads, lite_pool **pool, lite_error *error);

/* Binds thread i to cores[i % count], or unbinds all if `count` is 0. The caller is bound only while it
 * runs a program. A core outside the mask that the pool inherited is left unused. Not during a run. */
void lite_pool_bind(lite_pool *pool, const int *cores, int count);

void lite_pool_destroy(lite_pool *pool);

/* ---- Custom ops ---- */

typedef enum {
    LITE_ABSENT = 0, /* an optional tensor that is left out */
    LITE_FLOAT32 = 1,
    LITE_FLOAT64 = 2,
    LITE_BOOL = 3,
    LITE_INT8 = 4,
    LITE_INT16 = 5,
    LITE_INT32 = 6,
    LITE_INT64 = 7,
    LITE_UINT8 = 8,
    LITE_UINT16 = 9,
    LITE_UINT32 = 10,
    LITE_UINT64 = 11,
    LITE_FLOAT16 = 12,
    LITE_BFLOAT16 = 13,
} lite_type;

typedef struct {
    lite_type type;
    size_t rank;
    const int64_t *shape;
    void *data; /* row-major; NULL if the tensor is empty or left out */
} lite_tensor;

/* One of a node's attributes: `count` numbers, or else as many texts. */
typedef struct {
    const char *name;
    size_t count;
    const double *numbers;
    const char *const *texts;
} lite_attribute;

typedef struct {
    const lite_tensor *inputs;
    size_t input_count;
    const lite_tensor *outputs;
    size_t output_count;
    const lite_attribute *attributes;
    size_t attribute_count;
} lite_op_call;

/* Fills all of each output, and returns 0; or any other number to fail the run. It must not write to its
 * inputs. It may be called on any of the pool's threads, with denormal results flushed to zero. */
typedef int (*lite_op_function)(const lite_op_call *call);

/* ---- Programs ---- */

typedef struct lite_program lite_program;

/* Memory that steps address: a weight, an input, an output, the arena. */
typedef struct {
    void *data;
    size_t size;
    int writable;
} lite_region;

/* What a run works in. */
typedef struct {
    const lite_region *regions;
    size_t region_count;
    void *scratch; /* 64-byte aligned */
    size_t scratch_size;
    int cancel; /* set through lite_cancel; whoever starts a run clears it */
    /* If not 0, a run returns at the first step that it reaches after this long, for its caller to go on
     * with. */
    int64_t slice_nanoseconds;
    size_t next_step; /* where a run that returned LITE_OK stopped */
    int paused;       /* whether that is just after a custom op with no function, for the caller to compute */
    uint64_t draws;   /* how many steps have drawn random numbers here; it keys the next one's */
} lite_workspace;

/* Verifies `code` and chooses how each step will run on `threads` threads of `isa`.
 *
 * A step is these words: kernel id, operand count, parameter count, a (region, byte offset) pair for
 * each operand, and the parameters. Region -1 leaves an optional operand out. A real parameter is the
 * bits of a double; parameters left off the end are 0. No step may reach past `region_sizes`. */
lite_status lite_program_load(const int64_t *code, size_t words, const int64_t *region_sizes,
                              size_t region_count, lite_isa isa, int threads, lite_program **program,
                              lite_error *error);

/* Gives a custom op's step its function, before any run. The attributes must outlive the program. */
lite_status lite_program_set_op(lite_program *program, size_t step, lite_op_function function,
                                const lite_attribute *attributes, size_t attribute_count);

size_t lite_program_scratch_size(const lite_program *program);

/* Runs from step `first` until it reaches `end` or jumps past it, after checking that the workspace is all
 * that the program needs. */
lite_status lite_program_run(const lite_program *program, lite_pool *pool, lite_workspace *workspace,
                             size_t first, size_t end, lite_error *error);

/* Makes the run in `workspace` stop before its next step. Any thread or signal handler may call it. */
void lite_cancel(lite_workspace *workspace);

void lite_program_destroy(lite_program *program);

/* The name of a kernel id, or NULL if this version has none with it. */
const char *lite_kernel_name(int64_t id);

/* cffi end */

#ifdef __cplusplus
}
#endif

#endif
