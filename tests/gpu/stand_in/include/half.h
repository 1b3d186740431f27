// __half, as storage and conversions.
#pragma once

#ifdef __aarch64__
struct __half { __fp16 value; };
#else
struct __half { _Float16 value; };
#endif

inline float __half2float(__half x) { return x.value; }
inline __half __float2half(float x) { return {decltype(__half::value)(x)}; }
inline __half __float2half_rn(float x) { return __float2half(x); }
inline __half __ushort_as_half(unsigned short bits) { return stand_in::bits<__half>(bits); }
inline unsigned short __half_as_ushort(__half x) { return stand_in::bits<unsigned short>(x); }
