/* Huge pages for memory that lasts. */
#ifndef CL_PAGES_H
#define CL_PAGES_H

#include "platform.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

/* cl_allocate asks for huge pages, but memory that malloc reuses keeps the small ones that it has, and lookups in a
 * table there wait for the TLB. This merges them, on Linux 6.1 and later. It is too slow for temporaries. */
static inline void cl_merge_pages(void *memory, size_t bytes) {
#ifdef __linux__
    enum { COLLAPSE = 25 /* MADV_COLLAPSE, which older headers lack */ };
    if (bytes >= CL_HUGE_PAGE) madvise(memory, bytes / CL_HUGE_PAGE * CL_HUGE_PAGE, COLLAPSE);
#else
    (void)memory, (void)bytes;
#endif
}

#endif
