#define _GNU_SOURCE
#include "pool.h"

#include "threads.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#define SPIN_SECONDS 5e-4
#define SPINS_BETWEEN_YIELDS 128 /* with more threads than cores, one that has work may be waiting for this core */
#define NANOSECONDS_BETWEEN_POLLS 1000000
#define MAX_TASKS ((int64_t)1 << 30)
#define CREWS 32
#define ONE_CALLER ((int64_t)1 << 32)
#define COUNTED 1

/* The gate is a job's number, whether workers may still join it, and how many are inside. */
#define INSIDE ((int64_t)0xFFFF)
#define OPEN ((int64_t)1 << 16)
#define JOB_SHIFT 17

/* One thread's unclaimed tasks, as first | end << 32, alone on its cache line. */
typedef struct {
    cl_atomic range;
    char padding[120];
} share;

/* A crew is the workers of one job at a time. Callers at once have a crew each, of their share of the threads. */
typedef struct {
    share shares[CL_MAX_THREADS];
    cl_atomic gate, failed;
    cl_task task;
    void *context;
    cl_atomic *given_up;
    int64_t base;
    uint64_t float_mode;
    int team;
    char padding[128];
    cl_atomic busy; /* 0, COUNTED, or the weight of a lone job that has saved itself adding that to the demand */
    cl_atomic sleepers, wanted;
    int started;
    cl_mutex mutex;
    cl_condition wake;
} crew;

static crew crews[CREWS];
static cl_atomic default_threads;
static struct {
    char before[128];
    cl_atomic sum; /* of the weights of the calls in progress */
    char after[128];
} demand;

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

typedef struct {
    int threads; /* of its call; 0 outside one */
    int crew; /* the last that it had, whose caches may hold its data */
    int in_job;
} caller;

static CL_THREAD_LOCAL caller this_caller;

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

static void work(crew *own_crew, int self) {
    for (int turn = 0; turn < own_crew->team; turn++) {
        share *from = &own_crew->shares[(self + turn) % own_crew->team];
        for (int64_t index; (index = claim(from, turn == 0)) >= 0;)
            if (own_crew->task(own_crew->context, own_crew->base + index)) cl_store(&own_crew->failed, 1);
    }
}

static void await_job(crew *own_crew, int self, int64_t last) {
    double deadline = cl_now() + SPIN_SECONDS;
    for (unsigned spins = 1; self < cl_load(&own_crew->wanted); spins++) {
        if (cl_load(&own_crew->gate) >> JOB_SHIFT != last) return;
        cl_pause();
        if (spins % SPINS_BETWEEN_YIELDS) continue;
        if (cl_now() > deadline) break;
        cl_yield();
    }
    cl_lock(&own_crew->mutex);
    while (self >= cl_load(&own_crew->wanted)) cl_wait(&own_crew->wake, &own_crew->mutex);
    cl_fetch_add(&own_crew->sleepers, 1);
    if (cl_load(&own_crew->gate) >> JOB_SHIFT == last) cl_wait(&own_crew->wake, &own_crew->mutex);
    cl_fetch_add(&own_crew->sleepers, -1);
    cl_unlock(&own_crew->mutex);
}

CL_THREAD_MAIN(worker) {
    crew *own_crew = &crews[(intptr_t)argument / CL_MAX_THREADS];
    int self = (int)((intptr_t)argument % CL_MAX_THREADS);
    this_caller.in_job = 1;
    for (int64_t last = -1, gate;; last = gate >> JOB_SHIFT) {
        await_job(own_crew, self, last);
        do gate = cl_load(&own_crew->gate);
        while ((gate & OPEN) && !cl_swap_if(&own_crew->gate, gate, gate + 1));
        if (!(gate & OPEN)) continue;
        if (self < own_crew->team) {
            cl_set_float_mode(own_crew->float_mode);
            own.given_up = own_crew->given_up;
            work(own_crew, self);
        }
        cl_fetch_add(&own_crew->gate, -1);
    }
    return 0;
}

static void wake_workers(crew *own_crew) {
    cl_lock(&own_crew->mutex);
    cl_wake_all(&own_crew->wake);
    cl_unlock(&own_crew->mutex);
}

/* A call's part of the demand: the callers are counted in its high half, and their threads in the low one. */
static int64_t weight(int threads) { return threads ? ONE_CALLER + threads : 0; }

/* Also runs in the child of a fork, which has none of the workers and none of the other callers. */
static void reset(void) {
    cl_mutex mutex = CL_MUTEX_INIT;
    cl_condition wake = CL_CONDITION_INIT;
    for (crew *each = crews; each < crews + CREWS; each++) {
        each->mutex = mutex;
        each->wake = wake;
        each->gate = each->busy = each->sleepers = 0;
        each->started = 1;
    }
    demand.sum = weight(this_caller.threads);
}

static void run_job(crew *own_crew, int team, int64_t count) {
    intptr_t first = (own_crew - crews) * CL_MAX_THREADS;
    while (own_crew->started < team && cl_start_thread(worker, (void *)(first + own_crew->started)))
        own_crew->started++;
    own_crew->team = team;
    for (int i = 0; i < team; i++)
        cl_store(&own_crew->shares[i].range, count * i / team | count * (i + 1) / team << 32);
    cl_fetch_add(&own_crew->gate, ((int64_t)1 << JOB_SHIFT) + OPEN);
    if (cl_load(&own_crew->sleepers)) wake_workers(own_crew);
    work(own_crew, 0);
    cl_fetch_add(&own_crew->gate, -OPEN);
    for (unsigned spins = 1; cl_load(&own_crew->gate) & INSIDE; spins++) {
        if (spins % SPINS_BETWEEN_YIELDS) cl_pause();
        else cl_yield();
        if (spins % 4096 == 0) cl_interrupted(NANOSECONDS_BETWEEN_POLLS);
    }
}

/* How many threads the caller with crew `index` may have: an even share, or all that the others leave. */
static int allowance(int threads, int64_t sum, int index) {
    int64_t callers = sum / ONE_CALLER, others = sum % ONE_CALLER - threads;
    if (callers < 2) return threads;
    int64_t capacity = cl_max(threads, cl_load(&default_threads));
    int64_t even = capacity / callers + (index < capacity % callers);
    return (int)cl_min(threads, cl_max(even, capacity - others));
}

static int take(crew *wanted_crew, int threads, int64_t mark) {
    if (threads < 2 || !cl_swap_if(&wanted_crew->busy, 0, mark)) return 0;
    if (threads != cl_load(&wanted_crew->wanted)) {
        cl_store(&wanted_crew->wanted, threads);
        wake_workers(wanted_crew);
    }
    return 1;
}

/* A free crew among the first, one for each caller; NULL if the caller is to work alone. */
static crew *hire(caller *self) {
    int64_t first_mark = cl_load(&crews[0].busy);
    int64_t sum = cl_load(&demand.sum) + (first_mark == COUNTED ? 0 : first_mark);
    int usable = (int)cl_min(sum / ONE_CALLER, CREWS);
    for (int turn = 0, index = self->crew; turn < usable; turn++, index++) {
        if (index >= usable) index = 0;
        if (take(&crews[index], allowance(self->threads, sum, index), COUNTED)) return &crews[self->crew = index];
    }
    return NULL;
}

static int run_alone(int64_t count, cl_task task, void *context) {
    int failed = 0;
    for (int64_t i = 0; i < count && !failed; i++) failed = task(context, i);
    return failed;
}

static int run_with(crew *own_crew, int64_t count, cl_task task, void *context) {
    own_crew->task = task;
    own_crew->context = context;
    own_crew->given_up = own.given_up;
    own_crew->float_mode = cl_get_float_mode();
    for (int64_t base = 0; base < count; base += MAX_TASKS) {
        int64_t tasks = cl_min(count - base, MAX_TASKS);
        own_crew->base = base;
        run_job(own_crew, (int)cl_min(cl_load(&own_crew->wanted), tasks), tasks);
    }
    int failed = (int)cl_load(&own_crew->failed);
    if (failed) cl_store(&own_crew->failed, 0);
    cl_store(&own_crew->busy, 0);
    return failed;
}

int cl_set_call_threads(int count) {
    int before = this_caller.threads;
    cl_fetch_add(&demand.sum, weight(count) - weight(before));
    this_caller.threads = count;
    return before;
}

int cl_parallel(int64_t count, cl_task task, void *context) {
    caller *self = &this_caller;
    int failed, call_threads = self->threads, threads = cl_threads();
    if (count < 2 || threads < 2 || self->in_job) return run_alone(count, task, context);
    self->in_job = 1;
    if (!call_threads && !cl_load(&demand.sum) && take(crews, threads, weight(threads))) {
        failed = run_with(crews, count, task, context);
    } else {
        if (!call_threads) cl_set_call_threads(threads); /* a job outside any call is a call of its own */
        crew *own_crew = hire(self);
        failed = own_crew ? run_with(own_crew, count, task, context) : run_alone(count, task, context);
        if (!call_threads) cl_set_call_threads(0);
    }
    self->in_job = 0;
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
    default_threads = 1;
    cl_make_key(&scratch_key, cl_free);
    cl_after_fork(reset);
}

void cl_set_threads(int count) { cl_store(&default_threads, cl_min(count, CL_MAX_THREADS)); }

int cl_threads(void) { return this_caller.threads ? this_caller.threads : (int)cl_load(&default_threads); }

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
