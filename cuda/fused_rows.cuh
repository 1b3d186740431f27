// Rows of BITS-bit codes, lowest bits first, that end with a scale and a bias. A row may start at any address.
#pragma once

#include "common.cuh"

template <class T> DEVICE T load_unaligned(const u8* address) {
    if (is_aligned<T>(address)) return *(const T*)address;
    u8 bytes[sizeof(T)];
    UNROLL for (int i = 0; i < (int)sizeof(T); i++) bytes[i] = address[i];
    T value;
    memcpy((void*)&value, bytes, sizeof(T));
    return value;
}

template <class T> DEVICE void store_unaligned(u8* address, T value) {
    u8 bytes[sizeof(T)];
    memcpy(bytes, &value, sizeof(T));
    UNROLL for (int i = 0; i < (int)sizeof(T); i++) address[i] = bytes[i];
}

template <int BITS, class Coefficient> struct FusedRows {
    static DEVICE i64 code_bytes(i64 width) { return width * BITS / 8; }
    static DEVICE i64 bytes(i64 width) { return code_bytes(width) + 2 * sizeof(Coefficient); }

    // Four items from `column`, a multiple of 4, on. Any past the row's end are made of its scale's bytes.
    static DEVICE Four<float> items(const void* table, i64 row, i64 column, i64 width) {
        const u8 *start = (const u8*)table + row * bytes(width), *from = start + code_bytes(column);
        const u32 codes = BITS == 8 ? load_unaligned<u32>(from) : BITS == 4 ? load_unaligned<u16>(from) : *from;
        const float scale = widened(load_unaligned<Coefficient>(start + code_bytes(width)));
        const float bias = widened(load_unaligned<Coefficient>(start + code_bytes(width) + sizeof(Coefficient)));
        Four<float> found;
        UNROLL for (int i = 0; i < 4; i++) found[i] = fmaf((float)(codes >> i * BITS & ((1 << BITS) - 1)), scale, bias);
        return found;
    }
};
