/* Lets tests see, by counts, how evenly jobs divide among any number of threads. */
#ifndef CL_DIVISION_H
#define CL_DIVISION_H

#include "platform.h"

enum { CL_PRODUCTS_A_NANOSECOND = 48 }; /* roughly, on one core */

/* Is told each later job's estimated nanoseconds, and those of the thread that is dealt most. NULL ends that. */
void cl_observe_divisions(void (*observer)(double total, double busiest));

/* The estimated nanoseconds of the tasks from `first` up to `end`, on one thread. */
typedef double (*cl_cost)(const void *context, int64_t first, int64_t end);

/* Call it for a job that cl_parallel is about to get. Without an observer it does nothing. */
void cl_report_division(int64_t tasks, cl_cost cost, const void *context);

#endif
