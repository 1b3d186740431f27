/* The thread pool, and each thread's scratch memory. */
#ifndef CL_POOL_H
#define CL_POOL_H

#include "platform.h"

enum { CL_MAX_THREADS = 256 };

/* Does one piece of a job, and returns nonzero if it failed. */
typedef int (*cl_task)(void *context, int64_t index);

/* Call once, before anything else here. */
void cl_pool_init(void);
void cl_set_threads(int count);

/* Begins a call on this thread that takes up to `count` threads, or ends it with 0; returns the count before.
 * Calls in progress share the threads of cl_set_threads, or their own count where that is more. */
int cl_set_call_threads(int count);

/* The count of this thread's call, or else that of cl_set_threads. */
int cl_threads(void);

/* Runs task(context, i) for every i below count, in the caller's floating-point mode; nonzero if any failed.
 * Each thread starts on a contiguous share and then takes from the others' ends. Callers at once each get
 * their part of the threads. A task that calls this runs all of the new tasks itself. */
int cl_parallel(int64_t count, cl_task task, void *context);

/* Says whether to give up the job in hand. It may use the pool and scratch memory itself. */
typedef int (*cl_poll)(void *context);

/* Has the calling thread's interruptible jobs call poll(context) about once a millisecond; NULL ends that. */
void cl_set_poll(cl_poll poll, void *context);

/* As cl_parallel, for tasks that ask cl_interrupted as they go. A job that was given up has failed. */
int cl_interruptible(int64_t count, cl_task task, void *context);

/* Whether the task should return. The nanoseconds are a rough estimate of its work until it asks again. */
int cl_interrupted(int64_t nanoseconds);

/* The calling thread's scratch memory, valid until its next call; NULL when there is no memory.
 * The contents survive a call that asks for no more than before. */
void *cl_scratch(size_t bytes);

/* Adds one to *counter atomically and returns what it held. */
int64_t cl_take_ticket(int64_t *counter);

#endif
