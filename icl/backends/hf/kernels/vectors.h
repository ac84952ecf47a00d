// What the kernels share: the widest vector of the CPU that they are compiled for, and loops.

#include <stdint.h>

#if defined(__AVX512F__)
enum { LANES = 16 };
#elif defined(__AVX__)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

#define INLINE static inline __attribute__((always_inline))
#define EACH(index, count) for (int index = 0; index < (count); index++)
#define UNROLLED _Pragma("GCC unroll 8") EACH

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
