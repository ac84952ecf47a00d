// A linear layer in float32, whose weights are laid out in panels of a few output columns.
//
// A step with few rows needs as long to read its weights as to multiply them. So this kernel
// fetches the next slice of a panel while it multiplies the present one. Each sum is taken in one
// order, so a row's result does not depend on the other rows or on the number of threads.

#include <string.h>

#include "vectors.h"

enum { BAND = 6, VECTORS = LANES == 16 ? 4 : 2 };  // BAND * VECTORS sums stay in registers
enum { PANEL = LANES * VECTORS };
enum { SLICE = 768, BLOCK = 86 * BAND };  // a slice of a panel and a block's sums stay in L2
enum { LINE = 64 };                       // bytes of a cache line

typedef Floats Columns[VECTORS];  // one number for each column of a panel

typedef struct {
    const float *input;      // [rows, in_size]
    const Columns *weights;  // [panels, in_size]
    const Columns *bias;     // [panels]
    float *output;           // [rows, out_size]
    int64_t rows, in_size, out_size;
} Product;

const int panel_columns = PANEL;

// Adds a slice's products to the sums of a band of rows, and fetches `pace` bytes at each depth.
// `rows` is a constant in each copy of this function, so that its loops are unrolled.
INLINE void add_band(Columns *sums, const float *input, int64_t in_size, const Columns *slice,
                     int depth, uintptr_t ahead, int pace, int rows) {
    Columns held[BAND];
    UNROLLED(r, rows) UNROLLED(v, VECTORS) held[r][v] = sums[r][v];
    EACH(d, depth) {
        UNROLLED(v, VECTORS) if (!v || v * LINE < pace)
            __builtin_prefetch((void *)(ahead + d * pace + v * LINE), 0, 2);
        UNROLLED(r, rows) UNROLLED(v, VECTORS) held[r][v] += input[r * in_size + d] * slice[d][v];
    }
    UNROLLED(r, rows) UNROLLED(v, VECTORS) sums[r][v] = held[r][v];
}

static void multiply_panel(const Product p, int64_t panel, int64_t first_row, int rows) {
    Columns sums[BLOCK];
    EACH(r, rows) UNROLLED(v, VECTORS) sums[r][v] = p.bias[panel][v];
    int bands = (rows + BAND - 1) / BAND, pace = (sizeof(Columns) + bands - 1) / bands;
    for (int64_t first = 0; first < p.in_size; first += SLICE) {
        int depth = p.in_size - first < SLICE ? p.in_size - first : SLICE;
        const Columns *slice = p.weights + panel * p.in_size + first;
        EACH(band, bands) {
            int r = band * BAND, left = rows - r < BAND ? rows - r : BAND;
            const float *input = p.input + (first_row + r) * p.in_size + first;
            uintptr_t ahead = (uintptr_t)(slice + depth) + band * depth * pace;
#define CASE(n) case n: add_band(sums + r, input, p.in_size, slice, depth, ahead, pace, n); break;
            switch (left) { CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) }
        }
    }
    int64_t column = panel * PANEL, width = p.out_size - column;
    EACH(r, rows) {
        float *output = p.output + (first_row + r) * p.out_size + column;
        if (width >= PANEL) memcpy(output, sums[r], sizeof(Columns));
        else memcpy(output, sums[r], width * sizeof(float));
    }
}

void multiply(const Product *p, int threads) {
    int panels = (p->out_size + PANEL - 1) / PANEL;
#pragma omp parallel num_threads(threads)
    for (int64_t row = 0; row < p->rows; row += BLOCK) {
#pragma omp for schedule(guided) nowait  // in runs, since each panel fetches the next
        EACH(panel, panels)
            multiply_panel(*p, panel, row, p->rows - row < BLOCK ? p->rows - row : BLOCK);
    }
}
