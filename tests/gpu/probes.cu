// Kernels for the tests of launching itself.
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define SHUFFLE_XOR __shfl_xor
#else
#define SHUFFLE_XOR(value, flip) __shfl_xor_sync(~0u, value, flip)
#endif

#define PROBE extern "C" __global__ void __launch_bounds__(256)
#define EACH(i, n) for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)

struct Check { unsigned long long* record; unsigned long long code; };
struct Mixed { char small; double wide; short few[3]; const float* data; int last; };

PROBE probe_scale(const float* x, float* y, long long n, float by) { EACH(i, n) y[i] = x[i] * by; }
PROBE probe_reverse(const float* x, float* y, long long n) { EACH(i, n) y[i] = x[n - 1 - i]; }
PROBE probe_fours(const float4* x, float4* y, long long n) { EACH(i, n) y[i] = x[i]; }

PROBE probe_layout(int flag, Mixed m, short after, const void* null, double* y) {
    double values[] = {(double)flag, (double)m.small, m.wide, (double)m.few[2], *m.data, (double)m.last, (double)after};
    for (int i = 0; i < 7; i++) y[i] = null ? -1 : values[i];
}

PROBE probe_pick(const float* x, long long rows, const int* at, float* y, long long n, Check check) {
    EACH(i, n) {
        const bool fine = at[i] >= 0 && at[i] < rows;
        if (!fine && atomicCAS(check.record, 0ull, check.code) == 0) check.record[1] = at[i], check.record[2] = rows;
        y[i] = fine ? x[at[i]] : 0;
    }
}

// One block of 256 threads.
PROBE probe_total(const int* x, long long n, int* total, int barrier) {
    __shared__ int parts[8];
    int sum = 0;
    EACH(i, n) sum += x[i];
    for (int flip = warpSize / 2; flip; flip /= 2) sum += SHUFFLE_XOR(sum, flip);
    if (threadIdx.x % warpSize == 0) parts[threadIdx.x / warpSize] = sum;
    if (barrier) __syncthreads();
    if (threadIdx.x) return;
    for (int warp = 1; warp < 256 / warpSize; warp++) sum += parts[warp];
    *total = sum;
}

PROBE probe_count(int* y, long long n) { EACH(i, n) y[i] = (int)i; }
