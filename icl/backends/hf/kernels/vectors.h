// What the kernels share: the widest vector of the CPU that they are compiled for, and loops.

#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
enum { LANES = 16 };
#elif defined(__AVX__)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

enum { LINE = 64 };  // bytes of a cache line

#define INLINE static inline __attribute__((always_inline))
#define EACH(index, count) for (int index = 0; index < (count); index++)
#define UNROLLED _Pragma("GCC unroll 8") EACH
#define MIN(a, b) ((a) < (b) ? (a) : (b))

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef float Unaligned __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

INLINE Floats choose(Ints condition, Floats yes, Floats no) {
    return (Floats)((condition & (Ints)yes) | (~condition & (Ints)no));
}

// For x <= 100, to float32's precision. Tiny results become 0, since subnormal numbers are slow.
INLINE Floats power_of_two(Floats x) {
    Floats shifted = x + 0x1.8p23f;  // its lowest bits are now x, rounded to a whole number
    Floats y = (x - (shifted - 0x1.8p23f)) * (float)M_LN2;  // the rest is e to the y
    static const float taylor[] = {1 / 720., 1 / 120., 1 / 24., 1 / 6., 1 / 2., 1, 1};
    Floats series = (Floats){0} + (float)(1 / 5040.);
    UNROLLED(term, 7) series = series * y + taylor[term];
    Floats whole = (Floats)((((Ints)shifted + 127) & 255) << 23);
    return choose(x < -100, (Floats){0}, series * whole);
}
