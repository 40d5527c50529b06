/* run_fenced FILE
 *
 * Runs programs on zeros, with each region and the scratch against a page that cannot be touched: first
 * before them, then after. In the file a program is 64-bit words: the count of its words, that of its
 * regions, the words, and the regions' sizes. Prints each one's number as it starts. */
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "runtime/kernel.h"

enum { CAPACITY = 1 << 24, FENCE = 1 << 16, MOST_WORDS = 1024 };

static void require(bool holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "%s\n", otherwise);
    exit(1);
}

static void *fenced(size_t number, size_t size, bool at_end) {
    static char *enclosures[MAX_OPERANDS + 1];
    if (!enclosures[number]) {
        char *all = mmap(NULL, CAPACITY + 2 * FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(all != MAP_FAILED && !mprotect(all + FENCE, CAPACITY, PROT_READ | PROT_WRITE), "no memory");
        enclosures[number] = all + FENCE;
    }
    require(size <= CAPACITY, "a region is too large");
    return memset(enclosures[number] + (at_end ? CAPACITY - size : 0), 0, size);
}

static void run(const int64_t *code, size_t words, const int64_t *sizes, size_t count, lite_pool *pool) {
    lite_program *program;
    lite_error error;
    require(!lite_program_load(code, words, sizes, count, LITE_ISA_NEON, 1, &program, &error), error.message);
    for (int at_end = 0; at_end < 2; at_end++) {
        lite_region regions[MAX_OPERANDS];
        for (size_t i = 0; i < count; i++)
            regions[i] = (lite_region){fenced(i, (size_t)sizes[i], at_end), (size_t)sizes[i], 1};
        lite_workspace workspace = {.regions = regions, .region_count = count};
        workspace.scratch_size = lite_program_scratch_size(program);
        workspace.scratch = fenced(MAX_OPERANDS, workspace.scratch_size, at_end);
        require(!lite_program_run(program, pool, &workspace, 0, 1, &error), error.message);
    }
    lite_program_destroy(program);
}

int main(int count, char **arguments) {
    FILE *file = count == 2 ? fopen(arguments[1], "rb") : NULL;
    lite_pool *pool;
    require(file && !lite_pool_create(1, &pool, NULL), "it cannot start");
    size_t counts[2];
    for (int number = 0; fread(counts, sizeof counts, 1, file); number++) {
        int64_t words[MOST_WORDS];
        size_t all = counts[0] + counts[1];
        require(all <= MOST_WORDS && fread(words, sizeof *words, all, file) == all, "a program is cut short");
        printf("%d\n", number);
        fflush(stdout);
        run(words, counts[0], words + counts[0], counts[1], pool);
    }
    return 0;
}
