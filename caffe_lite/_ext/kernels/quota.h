/* The limit on the process's live memory. cl_allocate and cl_free keep the count for their blocks. */
#ifndef CL_QUOTA_H
#define CL_QUOTA_H

#include "platform.h"

void cl_set_memory_limit(int64_t bytes);
int64_t cl_memory_limit(void);
int64_t cl_memory_in_use(void);

/* Counts bytes that are about to be allocated; 0, and counts nothing, if they would pass the limit. */
int cl_charge(size_t bytes);
void cl_refund(size_t bytes);

/* In bytes. */
int64_t cl_physical_memory(void);

#endif
