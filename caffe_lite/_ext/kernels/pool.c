#define _GNU_SOURCE
#include "pool.h"

#include "threads.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#define SPIN_SECONDS 5e-4
#define NANOSECONDS_BETWEEN_POLLS 1000000
#define MAX_TASKS ((int64_t)1 << 30)

/* The gate is a job's number, whether workers may still join it, and how many are inside. */
#define INSIDE ((int64_t)0xFFFF)
#define OPEN ((int64_t)1 << 16)
#define JOB_SHIFT 17

/* One thread's unclaimed tasks, as first | end << 32, alone on its cache line. */
typedef struct {
    cl_atomic range;
    char padding[120];
} share;

static struct {
    share shares[CL_MAX_THREADS];
    cl_atomic gate, failed;
    cl_task task;
    void *context;
    cl_atomic *given_up;
    int64_t base;
    uint64_t float_mode;
    int team;
    char padding[128];
    cl_atomic busy, sleepers, wanted;
    int started;
    cl_mutex mutex;
    cl_condition wake;
} pool;

static cl_key scratch_key;
static CL_THREAD_LOCAL void *scratch;
static CL_THREAD_LOCAL size_t scratch_bytes;

typedef struct {
    cl_poll poll; /* NULL on workers */
    void *context;
    cl_atomic *given_up; /* of the job in hand; NULL unless it is interruptible */
    int64_t nanoseconds; /* since the last poll */
} polling;

static CL_THREAD_LOCAL polling own;

/* The task that waits meanwhile keeps its scratch memory. */
static void poll_now(void) {
    polling paused = own;
    void *kept = scratch;
    size_t kept_bytes = scratch_bytes;
    own = (polling){0}, scratch = NULL, scratch_bytes = 0;
    if (paused.poll(paused.context)) cl_store(paused.given_up, 1);
    cl_free(scratch);
    cl_set_key(scratch_key, kept);
    own = paused, own.nanoseconds = 0, scratch = kept, scratch_bytes = kept_bytes;
}

int cl_interrupted(int64_t nanoseconds) {
    if (!own.given_up) return 0;
    if (cl_load(own.given_up)) return 1;
    if (own.poll && (own.nanoseconds += nanoseconds) >= NANOSECONDS_BETWEEN_POLLS) poll_now();
    return (int)cl_load(own.given_up);
}

static int64_t claim(share *from, int front) {
    for (;;) {
        int64_t range = cl_load(&from->range), first = range & 0xFFFFFFFF, end = range >> 32;
        if (first >= end) return -1;
        if (cl_swap_if(&from->range, range, front ? range + 1 : range - ((int64_t)1 << 32)))
            return front ? first : end - 1;
    }
}

static void work(int self) {
    for (int turn = 0; turn < pool.team; turn++) {
        share *from = &pool.shares[(self + turn) % pool.team];
        for (int64_t index; (index = claim(from, turn == 0)) >= 0;)
            if (pool.task(pool.context, pool.base + index)) cl_store(&pool.failed, 1);
    }
}

static void await_job(int self, int64_t last) {
    double deadline = cl_now() + SPIN_SECONDS;
    for (unsigned spins = 1; self < cl_load(&pool.wanted); spins++) {
        if (cl_load(&pool.gate) >> JOB_SHIFT != last) return;
        cl_pause();
        if (spins % 256 == 0 && cl_now() > deadline) break;
    }
    cl_lock(&pool.mutex);
    while (self >= cl_load(&pool.wanted)) cl_wait(&pool.wake, &pool.mutex);
    cl_fetch_add(&pool.sleepers, 1);
    if (cl_load(&pool.gate) >> JOB_SHIFT == last) cl_wait(&pool.wake, &pool.mutex);
    cl_fetch_add(&pool.sleepers, -1);
    cl_unlock(&pool.mutex);
}

CL_THREAD_MAIN(worker) {
    int self = (int)(intptr_t)argument;
    for (int64_t last = -1, gate;; last = gate >> JOB_SHIFT) {
        await_job(self, last);
        do gate = cl_load(&pool.gate);
        while ((gate & OPEN) && !cl_swap_if(&pool.gate, gate, gate + 1));
        if (!(gate & OPEN)) continue;
        if (self < pool.team) {
            cl_set_float_mode(pool.float_mode);
            own.given_up = pool.given_up;
            work(self);
        }
        cl_fetch_add(&pool.gate, -1);
    }
    return 0;
}

static void wake_workers(void) {
    cl_lock(&pool.mutex);
    cl_wake_all(&pool.wake);
    cl_unlock(&pool.mutex);
}

/* Also runs in the child of a fork, which has none of the workers. */
static void reset(void) {
    cl_mutex mutex = CL_MUTEX_INIT;
    cl_condition wake = CL_CONDITION_INIT;
    pool.mutex = mutex;
    pool.wake = wake;
    pool.gate = pool.busy = pool.sleepers = 0;
    pool.started = 1;
}

static void run_job(int64_t count) {
    int team = (int)cl_min(cl_threads(), count);
    while (pool.started < team && cl_start_thread(worker, (void *)(intptr_t)pool.started)) pool.started++;
    pool.team = team;
    for (int i = 0; i < team; i++) cl_store(&pool.shares[i].range, count * i / team | count * (i + 1) / team << 32);
    cl_fetch_add(&pool.gate, ((int64_t)1 << JOB_SHIFT) + OPEN);
    if (cl_load(&pool.sleepers)) wake_workers();
    work(0);
    cl_fetch_add(&pool.gate, -OPEN);
    for (unsigned spins = 1; cl_load(&pool.gate) & INSIDE; spins++) {
        if (spins % 4096) cl_pause();
        else cl_interrupted(NANOSECONDS_BETWEEN_POLLS), cl_yield();
    }
}

int cl_parallel(int64_t count, cl_task task, void *context) {
    int failed = 0;
    if (count < 2 || cl_threads() < 2 || !cl_swap_if(&pool.busy, 0, 1)) {
        for (int64_t i = 0; i < count && !failed; i++) failed = task(context, i);
        return failed;
    }
    pool.task = task;
    pool.context = context;
    pool.given_up = own.given_up;
    pool.float_mode = cl_get_float_mode();
    cl_store(&pool.failed, 0);
    for (int64_t base = 0; base < count; base += MAX_TASKS) {
        pool.base = base;
        run_job(cl_min(count - base, MAX_TASKS));
    }
    failed = (int)cl_load(&pool.failed);
    cl_store(&pool.busy, 0);
    return failed;
}

void cl_set_poll(cl_poll poll, void *context) { own.poll = poll, own.context = context; }

int cl_interruptible(int64_t count, cl_task task, void *context) {
    cl_atomic given_up = 0;
    own.given_up = &given_up;
    int failed = cl_parallel(count, task, context);
    own.given_up = NULL;
    return failed || given_up;
}

void cl_pool_init(void) {
    reset();
    pool.wanted = 1;
    cl_make_key(&scratch_key, cl_free);
    cl_after_fork(reset);
}

void cl_set_threads(int count) {
    cl_store(&pool.wanted, cl_min(count, CL_MAX_THREADS));
    wake_workers();
}

int cl_threads(void) { return (int)cl_load(&pool.wanted); }

void *cl_scratch(size_t bytes) {
    if (bytes > scratch_bytes || !scratch) {
        cl_free(scratch);
        size_t size = bytes > CL_HUGE_PAGE ? bytes : CL_HUGE_PAGE; /* so that it cannot collide with itself in L2 */
        scratch = cl_allocate(size);
        scratch_bytes = scratch ? size : 0;
        cl_set_key(scratch_key, scratch);
    }
#ifdef __SANITIZE_ADDRESS__
    if (scratch) { /* so that an access just past what was asked for is reported */
        ASAN_UNPOISON_MEMORY_REGION(scratch, bytes);
        ASAN_POISON_MEMORY_REGION((char *)scratch + bytes, cl_min((int64_t)(scratch_bytes - bytes), 4096));
    }
#endif
    return scratch;
}

int64_t cl_take_ticket(int64_t *counter) { return cl_fetch_add(counter, 1); }
