/* Walks many short jobs through pools of several sizes, for ThreadSanitizer to watch. Tiles and phases
 * share plain variables, so the pool's own ordering is all that keeps them from racing. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "runtime/pool.h"

enum { MAX_THREADS = 8, MAX_TILES = 20, PHASES = 12, POOLS = 40, JOBS = 50 };

/* Longer than a waiting thread stays awake. */
static const struct timespec NAP = {.tv_nsec = 3 * 1000 * 1000};

typedef struct {
    unsigned seed;
    int threads, phase, tiles, sleepy_tile;
    int visits[MAX_TILES];
    long by_thread[MAX_THREADS], dealt;
} job_state;

static void require(int condition, const char *promise) {
    if (condition) return;
    fprintf(stderr, "broken: %s\n", promise);
    exit(1);
}

static void run_tile(void *context, int thread, int64_t tile) {
    job_state *job = context;
    require(thread < job->threads && tile < job->tiles, "threads and tiles are in range");
    if (tile == job->sleepy_tile) nanosleep(&NAP, NULL);
    job->visits[tile]++;
    job->by_thread[thread]++;
}

static int64_t advance(void *context, int thread) {
    job_state *job = context;
    require(thread < job->threads, "threads are in range");
    for (int tile = 0; tile < job->tiles; tile++) {
        require(job->visits[tile] == 1, "each tile runs once before its phase ends");
        job->visits[tile] = 0;
    }
    job->tiles = job->phase++ < PHASES ? 1 + rand_r(&job->seed) % MAX_TILES : 0;
    job->sleepy_tile = rand_r(&job->seed) % 1000;
    job->dealt += job->tiles;
    return job->tiles;
}

/* Returns the number of tiles that the workers took. */
static long walk(lite_pool *pool, unsigned seed) {
    job_state job = {.seed = seed, .threads = lite_pool_threads(pool)};
    lite_pool_walk(pool, &(pool_job){advance, run_tile, &job});
    long done = 0;
    for (int thread = 0; thread < job.threads; thread++) done += job.by_thread[thread];
    require(job.phase == PHASES + 1 && done == job.dealt, "a walk does the whole job");
    return done - job.by_thread[0];
}

int main(void) {
    int cores[LITE_MAX_CORES], core_count = lite_allowed_cores(cores);
    long helped = 0;
    for (int round = 0; round < POOLS; round++) {
        lite_pool *pool;
        require(lite_pool_create(1 + round % MAX_THREADS, &pool, NULL) == LITE_OK, "a pool can be made");
        for (int job = 0; job < JOBS; job++) {
            if (job % 10 == 5) lite_pool_bind(pool, cores, job % 20 == 5 ? core_count : 0);
            if (job % 16 == 15) nanosleep(&NAP, NULL);
            helped += walk(pool, (unsigned)(round * JOBS + job));
        }
        if (round % 3 == 0) nanosleep(&NAP, NULL);
        lite_pool_destroy(pool);
    }
    require(helped > 0, "the workers take tiles");
    return 0;
}
