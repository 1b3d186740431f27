// Cast. Items pass through a type that holds every value of the source: float, double or i64.
#include "elementwise.cuh"
#include "narrow.cuh"

// TensorProto.DataType
enum { FLOAT = 1, INT32 = 2, BOOL = 5, UINT8, INT8, UINT16, INT16, INT64, FLOAT16 = 12, DOUBLE };

// A real number that the integer cannot hold becomes its lowest value, as on the CPU.
DEVICE int as_int32(i64 x) { return (int)x; }
DEVICE i64 as_int64(i64 x) { return x; }
template <class T> DEVICE int as_int32(T x) {
    return x >= -(T)(1u << 31) && x < (T)(1u << 31) ? (int)x : -0x7FFFFFFF - 1;
}
template <class T> DEVICE i64 as_int64(T x) {
    return x >= -(T)(1ull << 63) && x < (T)(1ull << 63) ? (i64)x : -0x7FFFFFFFFFFFFFFF - 1;
}

template <class T> DEVICE void store_as(i64 dtype, void* y, i64 at, i64 left, const Four<T>& x) {
    auto same = [](T item) { return item; };
    auto whole = [](T item) { return as_int32(item); };
    auto halved = [](T item) { return __float2half((float)item); };
    switch (dtype) {
    case FLOAT: return store4((float*)y + at, apply4<float>(same, x), left);
    case DOUBLE: return store4((double*)y + at, apply4<double>(same, x), left);
    case FLOAT16: return store4((__half*)y + at, apply4<__half>(halved, x), left);
    case BOOL: return store4((u8*)y + at, apply4<u8>([](T item) { return item != 0; }, x), left);
    case INT64: return store4((i64*)y + at, apply4<i64>([](T item) { return as_int64(item); }, x), left);
    case INT32: return store4((int*)y + at, apply4<int>(whole, x), left);
    case INT16:
    case UINT16: return store4((u16*)y + at, apply4<u16>(whole, x), left);
    default: return store4((u8*)y + at, apply4<u8>(whole, x), left);
    }
}

template <class T> DEVICE Four<i64> load_whole(const void* x, i64 at, i64 left) {
    return apply4<i64>([](T item) { return item; }, load4((const T*)x + at, left));
}

KERNEL cast_float32(i64 count, void* y, i64 target, const float* x) {
    EACH_FOUR(at, left, count) store_as(target, y, at, left, load4(x + at, left));
}

KERNEL cast_float64(i64 count, void* y, i64 target, const double* x) {
    EACH_FOUR(at, left, count) store_as(target, y, at, left, load4(x + at, left));
}

KERNEL cast_float16(i64 count, void* y, i64 target, const __half* x) {
    EACH_FOUR(at, left, count) store_as(target, y, at, left, widened(load4(x + at, left)));
}

KERNEL cast_whole(i64 count, void* y, i64 target, const void* x, i64 source) {
    EACH_FOUR(at, left, count) {
        const Four<i64> items = source == INT64    ? load_whole<i64>(x, at, left)
                                : source == INT32  ? load_whole<int>(x, at, left)
                                : source == INT16  ? load_whole<short>(x, at, left)
                                : source == UINT16 ? load_whole<u16>(x, at, left)
                                : source == INT8   ? load_whole<signed char>(x, at, left)
                                                   : load_whole<u8>(x, at, left);
        store_as(target, y, at, left, items);
    }
}

// For the operands of products.
KERNEL narrow_float16(i64 count, __half* y, const float* x) {
    EACH_FOUR(at, left, count) put(y + at, load4(x + at, left), left);
}

KERNEL narrow_bfloat16(i64 count, BFloat* y, const float* x) {
    EACH_FOUR(at, left, count) put(y + at, load4(x + at, left), left);
}
