/* dispatch.c for a build whose only instruction set is emulated AVX-512. */
#define portable avx512
#define cl_usable_isa cl_detected_isa
#include "dispatch.c"
#undef cl_usable_isa

const char *cl_usable_isa(int index) { return index == 0 ? "avx512" : NULL; }
