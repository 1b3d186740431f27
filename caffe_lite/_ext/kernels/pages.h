/* Huge pages for memory that lasts. */
#ifndef CL_PAGES_H
#define CL_PAGES_H

#include <stddef.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

/* cl_allocate asks for huge pages, but memory that malloc reuses keeps the small ones that it has, and lookups in a
 * table there wait for the TLB. This merges them, on Linux 6.1 and later. It is too slow for temporaries. */
static inline void cl_merge_pages(void *memory, size_t bytes) {
#ifdef __linux__
    enum { HUGE_PAGE = 2 << 20, COLLAPSE = 25 /* MADV_COLLAPSE, which older headers lack */ };
    if (bytes >= HUGE_PAGE) madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, COLLAPSE);
#else
    (void)memory, (void)bytes;
#endif
}

#endif
