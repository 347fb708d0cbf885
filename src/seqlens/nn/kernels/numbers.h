/* The number types of the kernels. They are compiled once for float32, and once with BFLOAT16 defined.
   Tensors hold `number`s, and all arithmetic is in float. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

typedef int64_t integer; /* every whole number that Python passes */

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif
typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

typedef union {
    float value;
    uint32_t bits;
} float_bits;

#ifdef BFLOAT16
typedef uint16_t number;

INLINE float widen(number x) { return (float_bits){.bits = (uint32_t)x << 16}.value; }

/* Rounds to the nearest, and ties to even. */
INLINE number narrow(float x) {
    uint32_t bits = (float_bits){.value = x}.bits;
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
#else
typedef float number;

INLINE float widen(number x) { return x; }
INLINE number narrow(float x) { return x; }
#endif

INLINE integer smaller(integer a, integer b) { return a < b ? a : b; }
INLINE integer round_up(integer count, integer unit) { return (count + unit - 1) / unit * unit; }

/* Return memory that starts on a cache line. The callers' limits on sizes keep it small beside the tensors. */
INLINE void *allocate(integer count, integer size) {
    void *memory = aligned_alloc(64, round_up(count * size + 1, 64));
    if (!memory) abort();
    return memory;
}

INLINE float sum_of_lanes(vector lanes) {
    typedef float four __attribute__((vector_size(16)));
    union {
        vector whole;
        four parts[LANES / 4];
    } all = {.whole = lanes};
    four sums = all.parts[0];
    UNROLLED for (int part = 1; part < LANES / 4; part++) sums += all.parts[part];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

/* e^x = 2^n e^r, with a whole n and |r| <= ln 2 / 2. Unlike expf, it is vectorised. A NaN stays one. */
INLINE float exponential(float x) {
    x = x < -80.0f ? -80.0f : x;
    x = x > 80.0f ? 80.0f : x;
    const float shift = 0x1.8p23f; /* adding it rounds to a whole number, which lands in the low bits */
    float_bits shifted = {.value = x * 1.44269504f + shift};
    float n = shifted.value - shift;
    float r = x - n * 0.693359375f + n * 2.12194440e-4f; /* ln 2 in two parts, of which the first multiplies exactly */
    float series = 1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f))))));
    return series * (float_bits){.bits = (shifted.bits + 127) << 23}.value;
}

INLINE float sigmoid(float x) { return 1 / (1 + exponential(-x)); }
INLINE float hyperbolic_tangent(float x) { return 2 * sigmoid(2 * x) - 1; }
