/* Which instruction sets this CPU runs, and each one's kernel tables. */
#ifndef CL_DISPATCH_H
#define CL_DISPATCH_H

#include "platform.h"

/* The name of the index-th usable instruction set, best first; NULL past the last. */
const char *cl_usable_isa(int index);

/* Whether the CPU sums products of bytes exactly: by AVX-512 VNNI if `wide`, and else by AVX-VNNI or Arm's SDOT. */
int cl_has_byte_products(int wide);

/* Whether the AVX-512 kernels can multiply pairs of bfloat16s, on a CPU that runs them. */
int cl_has_bfloat_products(void);

/* Whether vector additions leave the multipliers free, as on AMD's cores. */
int cl_has_separate_adders(void);

/* Whether weights come from memory faster if they are fetched to L1, as on AMD's cores, than to L2. */
extern int cl_fetches_to_l1;

/* Whether the AVX-512 kernels can permute single bytes, by VBMI. */
extern int cl_permutes_bytes;

/* The table that isa/<topic>.c defines for an instruction set; NULL if there is none. */
const void *cl_find_table(const char *isa, const char *topic);

#endif
