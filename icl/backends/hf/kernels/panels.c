// A linear layer in float32, whose weights are laid out in panels of a few output columns.
//
// A step with few rows needs as long to read its weights as to multiply them. So this kernel
// fetches the next slice of a panel while it multiplies the present one. Each sum is taken in one
// order, so a row's result does not depend on the other rows or on the number of threads.

#include "vectors.h"

enum { BAND = 6, VECTORS = LANES == 16 ? 4 : 2 };  // BAND * VECTORS sums stay in registers
enum { PANEL = LANES * VECTORS };
// Narrow panels go in pairs, which read each input once for both. Their slices and a block's sums
// stay in L2.
enum { TOGETHER = LANES == 16 ? 1 : 2, SLICE = LANES == 16 ? 768 : 1280, BLOCK = 86 * BAND };
enum { FEW_ROWS = 64 };  // their inputs stay in L2 anyway

typedef Floats Columns[VECTORS];  // one number for each column of a panel

typedef struct {
    const float *input;      // [rows, in_size]
    const Columns *weights;  // [panels, in_size]
    const Columns *bias;     // [panels]
    float *output;           // [rows, out_size]
    int64_t rows, in_size, out_size, has_gelu;
} Product;

const int panel_columns = PANEL;

// Adds a slice's products to the sums of a band of rows, and fetches `pace` bytes at each depth.
// `rows` is a constant in each copy of this function, so that its loops are unrolled.
INLINE void add_band(Columns *sums, const float *input, int64_t in_size, const Columns *slice,
                     int depth, uintptr_t ahead, int pace, int rows) {
    Columns held[BAND];
    UNROLLED(r, rows) UNROLLED(v, VECTORS) held[r][v] = sums[r][v];
    EACH(d, depth) {
        UNROLLED(v, VECTORS) if (!v || v * LINE < MIN(pace, sizeof(Columns)))
            __builtin_prefetch((void *)(ahead + d * pace + v * LINE), 0, 2);
        UNROLLED(r, rows) UNROLLED(v, VECTORS) held[r][v] += input[r * in_size + d] * slice[d][v];
    }
    UNROLLED(r, rows) UNROLLED(v, VECTORS) sums[r][v] = held[r][v];
}

// GPT-2's GELU, by (1 + tanh(u)) / 2 = 1 / (1 + e to the -2u).
INLINE Floats gelu(Floats x) {
    const double slope = -2 * M_LOG2E * M_2_SQRTPI * M_SQRT1_2;
    Floats exponent = x * (x * x * (float)(0.044715 * slope) + (float)slope);
    return choose(exponent > 64, (Floats){0}, x / (1 + power_of_two(exponent)));
}

static void multiply_panels(const Product p, int64_t first_panel, int panels, int64_t first_row,
                            int rows) {
    Columns sums[TOGETHER][BLOCK];
    EACH(n, panels) EACH(r, rows) UNROLLED(v, VECTORS) sums[n][r][v] = p.bias[first_panel + n][v];
    int bands = (rows + BAND - 1) / BAND, pace = (sizeof(Columns) + bands - 1) / bands;
    for (int64_t first = 0; first < p.in_size; first += SLICE) {
        int depth = MIN(p.in_size - first, SLICE);
        int64_t to_next = depth + (first + depth < p.in_size ? 0 : (panels - 1) * p.in_size);
        EACH(band, bands) EACH(n, panels) {
            int r = band * BAND;
            const Columns *slice = p.weights + (first_panel + n) * p.in_size + first;
            const float *input = p.input + (first_row + r) * p.in_size + first;
            uintptr_t ahead = (uintptr_t)slice + to_next * sizeof(Columns) + band * depth * pace;
#define CASE(m) \
    case m: add_band(sums[n] + r, input, p.in_size, slice, depth, ahead, pace, m); break;
            switch (MIN(rows - r, BAND)) { CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) }
        }
    }
    EACH(r, rows) EACH(n, panels) {
        int64_t column = (first_panel + n) * PANEL, width = p.out_size - column;
        float *output = p.output + (first_row + r) * p.out_size + column;
        if (p.has_gelu) UNROLLED(v, VECTORS) sums[n][r][v] = gelu(sums[n][r][v]);
        if (width >= PANEL) memcpy(output, sums[n][r], sizeof(Columns));
        else memcpy(output, sums[n][r], width * sizeof(float));
    }
}

void multiply(const Product *p, int threads) {
    int panels = (p->out_size + PANEL - 1) / PANEL;
    int step = p->rows > FEW_ROWS ? TOGETHER : 1;
#pragma omp parallel num_threads(threads)
    for (int64_t row = 0; row < p->rows; row += BLOCK) {
#pragma omp for schedule(guided) nowait  // in runs, since each panel fetches the next
        for (int panel = 0; panel < panels; panel += step)
            multiply_panels(*p, panel, MIN(panels - panel, step), row, MIN(p->rows - row, BLOCK));
    }
}

// Lays a weight out in panels. Its number for an output and an input is at
// weight[output * out_stride + input * in_stride].
void pack(float *panels, const float *weight, int64_t out_size, int64_t in_size,
          int64_t out_stride, int64_t in_stride, int threads) {
    enum { DEPTH = 32 };  // so few inputs at a time that a transposed weight is read in order too
#pragma omp parallel for num_threads(threads)
    for (int64_t group = 0; group < out_size; group += 8 * PANEL)
        for (int64_t first = 0; first < in_size; first += DEPTH)
            for (int64_t out = group; out < MIN(group + 8 * PANEL, out_size); out += PANEL)
                for (int64_t in = first; in < MIN(first + DEPTH, in_size); in++) {
                    const float *from = weight + out * out_stride + in * in_stride;
                    float *to = panels + out * in_size + in * PANEL;
                    if (out_stride == 1 && out + PANEL <= out_size) memcpy(to, from, 4 * PANEL);
                    else EACH(n, MIN(out_size - out, PANEL)) to[n] = from[n * out_stride];
                }
}
