/* Drives the pool and chain.c from several threads at once, for ThreadSanitizer: scripts/check_sanitizers.sh pool. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "chain.h"
#include "pool.h"

enum { CALLERS = 3, ROUNDS = 150, MOST_TASKS = 200, LINKS = 3, BATCH = 2, ROWS = 24, COLUMNS = 3, CHANNELS = 8 };
enum { ROW_FLOATS = COLUMNS * CHANNELS, FLOATS = BATCH * ROWS * ROW_FLOATS };

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))

typedef struct {
    int visits[MOST_TASKS]; /* not atomic: a task that ran twice, or after its job ended, is a race */
    int64_t failing, tickets;
    int nests;
} tally;

static int visit(void *context, int64_t index) {
    tally *job = context;
    job->visits[index]++;
    cl_take_ticket(&job->tickets);
    memset(cl_scratch(64), (int)index, 64);
    if (index % 16 == 0) usleep(20); /* lets the workers in, on a machine with few cores */
    if (job->nests && index == 0) {
        tally inner = {.failing = -1};
        CHECK(!cl_parallel(3, visit, &inner) && inner.tickets == 3);
    }
    return index == job->failing;
}

static void run_tasks(unsigned *seed) {
    int64_t count = rand_r(seed) % MOST_TASKS;
    tally job = {.failing = rand_r(seed) % (4 * MOST_TASKS), .nests = rand_r(seed) % 2};
    int failed = cl_parallel(count, visit, &job);
    CHECK(failed == (job.failing < count));
    for (int i = 0; i < MOST_TASKS; i++) CHECK(job.visits[i] == (i < count) || (failed && !job.visits[i]));
}

/* A layer that adds up the rows in its window. Its units are rows, and its parts are channels. */
static void add_rows(const cl_layer *layer, const cl_work *work) {
    usleep(1);
    for (int64_t row = work->begin; row < work->end; row++) {
        int64_t first = row / layer->y.steps * layer->y.size;
        int64_t top = row % layer->y.steps * layer->y.stride - layer->y.before;
        for (int64_t x = 0; x < COLUMNS; x++)
            for (int64_t channel = work->first_part; channel < work->end_part; channel++) {
                work->scratch[0] = 0;
                for (int64_t y = cl_max(top, 0); y < cl_min(top + layer->y.kernel, layer->y.size); y++)
                    work->scratch[0] += cl_row(&work->input, first + y)[x * work->input.pitch + channel];
                cl_row(&work->output, row)[x * work->output.pitch + channel] = work->scratch[0];
            }
    }
}

static cl_image image_on(float *data) { return (cl_image){data, CHANNELS, ROW_FLOATS, 0}; }

/* Layers chained over bands, and one by one, must give what one call for each gives. */
static void run_layers(unsigned *seed) {
    static const cl_layer_kernel kernel = {.run = add_rows};
    float wanted[LINKS + 1][FLOATS], found[FLOATS], scratch;
    cl_layer layers[LINKS];
    cl_link links[LINKS];
    int64_t rows = ROWS;
    for (int i = 0; i < FLOATS; i++) wanted[0][i] = (float)(rand_r(seed) % 100);
    for (int i = 0; i < LINKS; i++) {
        int64_t stride = 1 + rand_r(seed) % 2, steps = cl_ceil_div(rows, stride);
        layers[i] = (cl_layer){.kind = CL_DEPTHWISE, .batch = BATCH, .inputs = CHANNELS, .outputs = CHANNELS, .tile = 1};
        layers[i].y = (cl_axis){rows, steps, 3, stride, 1, 1};
        layers[i].x = (cl_axis){COLUMNS, COLUMNS, 1, 1, 1, 0};
        cl_layout layout = {1, CHANNELS, 1, rand_r(seed) % 2 * 100000, 100000};
        links[i] = (cl_link){&layers[i], &kernel, layout, 1 + rand_r(seed) % 3};
        rows = steps;
        cl_image input = image_on(wanted[i]);
        add_rows(&layers[i], &(cl_work){input, image_on(wanted[i + 1]), {0}, 0, BATCH * rows, 0, CHANNELS, &scratch});
        CHECK(!cl_run_chain(&links[i], 1, (cl_image[3]){input, image_on(found)}));
        CHECK(!memcmp(found, wanted[i + 1], BATCH * rows * ROW_FLOATS * sizeof(float)));
    }
    memset(found, 0, sizeof found);
    CHECK(!cl_run_chain(links, LINKS, (cl_image[3]){image_on(wanted[0]), image_on(found)}));
    CHECK(!memcmp(found, wanted[LINKS], BATCH * rows * ROW_FLOATS * sizeof(float)));
}

static void *call(void *number) {
    unsigned seed = (unsigned)(intptr_t)number;
    for (int round = 0; round < ROUNDS; round++) {
        if (rand_r(&seed) % 8 == 0) cl_set_threads(1 + rand_r(&seed) % 6);
        if (rand_r(&seed) % 8 == 0) usleep(2000); /* the workers fall asleep */
        cl_set_call_threads(rand_r(&seed) % 8);
        run_tasks(&seed);
        run_layers(&seed);
        cl_set_call_threads(0);
    }
    return NULL;
}

typedef struct {
    int asked, granted;
    pthread_t workers[MOST_TASKS];
    int64_t arrived, *everyone, expected;
} meeting;

static pthread_barrier_t in_calls;

/* Waits until every thread that any caller should have is inside a task. */
static int meet(void *context, int64_t index) {
    meeting *job = context;
    job->workers[index] = pthread_self();
    if (cl_take_ticket(&job->arrived) < job->granted) cl_take_ticket(job->everyone);
    for (int waits = 0; __atomic_load_n(job->everyone, __ATOMIC_SEQ_CST) < job->expected; waits++) {
        CHECK(waits < 600000);
        usleep(100);
    }
    usleep(100);
    return 0;
}

static void *call_meeting(void *context) {
    meeting *job = context;
    cl_set_call_threads(job->asked);
    pthread_barrier_wait(&in_calls);
    CHECK(!cl_parallel(MOST_TASKS, meet, job));
    pthread_barrier_wait(&in_calls);
    cl_set_call_threads(0);
    int distinct = 0;
    for (int i = 0, first; i < MOST_TASKS; i++) {
        for (first = 0; !pthread_equal(job->workers[first], job->workers[i]);) first++;
        distinct += first == i;
    }
    CHECK(distinct == job->granted);
    return NULL;
}

/* Two callers at once, of whom each asks for some of the threads and must get just its share. */
static void check_shares(int threads, int first_asks, int first_gets, int second_asks, int second_gets) {
    int64_t everyone = 0;
    meeting first = {first_asks, first_gets, .everyone = &everyone, .expected = first_gets + second_gets};
    meeting second = first;
    pthread_t other;
    second.asked = second_asks, second.granted = second_gets;
    cl_set_threads(threads);
    CHECK(!pthread_create(&other, NULL, call_meeting, &second));
    call_meeting(&first);
    pthread_join(other, NULL);
}

int main(void) {
    pthread_t callers[CALLERS];
    cl_pool_init();
    cl_set_threads(4);
    call(NULL);
    for (intptr_t i = 0; i < CALLERS; i++) CHECK(!pthread_create(&callers[i], NULL, call, (void *)(i + 1)));
    for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
    pthread_barrier_init(&in_calls, NULL, 2);
    check_shares(2, 2, 1, 2, 1);
    check_shares(8, 8, 4, 8, 4);
    check_shares(8, 8, 7, 1, 1);
    check_shares(8, 2, 2, 8, 6);
    check_shares(8, 3, 3, 3, 3);
    check_shares(1, 4, 3, 1, 1);
    printf("the pool and chains: %d rounds alone, and as many on each of %d threads\n", ROUNDS, CALLERS);
    return 0;
}
