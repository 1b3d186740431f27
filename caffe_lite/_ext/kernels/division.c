#include "division.h"

#include "pool.h"

static void (*observer)(double total, double busiest);

void cl_observe_divisions(void (*new_observer)(double total, double busiest)) { observer = new_observer; }

void cl_report_division(int64_t tasks, cl_cost cost, const void *context) {
    if (!observer) return;
    int64_t team = cl_min(cl_threads(), tasks);
    double busiest = 0;
    for (int64_t i = 0; i < team; i++) {
        double own = cost(context, tasks * i / team, tasks * (i + 1) / team);
        busiest = own > busiest ? own : busiest;
    }
    observer(cost(context, 0, tasks), busiest);
}
