// The kernels of soft_shrink.c, for nvcc and hipcc.
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#endif

template <typename T>
__device__ void shrink(const T *x, const T *dy, T *y, long long size, long long backward, T threshold) {
    const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= size) return;
    const T kept = backward ? dy[i] : x[i] - (x[i] < 0 ? -threshold : threshold);
    y[i] = x[i] >= -threshold && x[i] <= threshold ? 0 : kept;
}

extern "C" __global__ void shrink32(const float *x, const float *dy, float *y, long long size, long long backward,
                                    float threshold) {
    shrink<float>(x, dy, y, size, backward, threshold);
}

extern "C" __global__ void shrink64(const double *x, const double *dy, double *y, long long size, long long backward,
                                    float threshold) {
    shrink<double>(x, dy, y, size, backward, threshold);
}
