// Attention for one tile of rows, in float32. It reads keys and values where they lie in the store.
//
// In the scores each lane of a vector is one row, so a softmax needs no sum across lanes. In the
// output the lanes run along a value. So neither the store nor the output needs transposing. The
// softmax is the running one of FlashAttention, in powers of two. native.py calls this file, and
// decoding/plans.py plans its work.

#include "vectors.h"

enum { VECTORS = 3, KEYS = 8 };                  // scores that stay in registers: rows by keys
enum { BAND = 6, WIDTH = LANES == 16 ? 4 : 2 };  // and outputs: rows by vectors
enum { CHUNK = 64 };                             // columns whose scores and values stay in L1

typedef Floats Rows[VECTORS];  // one number for each row of a tile

// Heads that share keys count as extra rows: a tile's row r is the step's row r / group.
typedef struct {
    int64_t first_row, end_row, first_position, end_position;
    const int64_t *slots;  // by position
} Tile;

typedef struct {
    const float *query;         // [rows, heads, key_size], with the strides below
    const float *keys;          // [kv_heads, capacity, key_size]
    const float *values;        // [kv_heads, capacity, value_size]
    const int64_t *positions;   // [rows]
    float *output;              // [rows, heads, value_size], over the columns seen so far
    float *mass;                // [rows, heads]: log2 of the softmax's denominator so far
    int64_t kv_heads, group, capacity, key_size, value_size, window, row_stride, head_stride;
    double scale;
} Layer;

const int tile_rows = LANES * VECTORS;
const float no_mass = -1e30;  // finite, so that a row whose window hides a whole tile gets no NaN

INLINE void prefetch(const float *column, int size) {
    for (int d = 0; d < size; d += LINE / sizeof(float)) __builtin_prefetch(column + d);
}

// scores[n] = the sum over d of keys[n][d] * query[d], for `count` columns n.
INLINE void score(Rows *scores, const float **keys, Rows *query, int size, int count, int vectors) {
    Rows sums[KEYS];
    UNROLLED(n, count) UNROLLED(v, vectors) sums[n][v] = (Floats){0};
    _Pragma("GCC unroll 2") EACH(d, size) UNROLLED(n, count) UNROLLED(v, vectors)
        sums[n][v] += keys[n][d] * query[d][v];
    UNROLLED(n, count) UNROLLED(v, vectors) scores[n][v] = sums[n][v];
}

// Hides the columns that a row may not see. `distance` is its position less the first column's.
INLINE void hide(Rows *scores, int v, int columns, Ints distance, int window) {
    EACH(n, columns) {
        Ints is_visible = (distance >= n) & (distance - n < window);
        scores[n][v] = choose(is_visible, scores[n][v], (Floats){0} - INFINITY);
    }
}

// Turns scores into weights. `kept` is the factor by which all earlier weights shrink.
INLINE void soften(Rows *scores, int columns, Rows highest, Rows total, Rows kept, int vectors) {
    Rows top, sum;
    UNROLLED(v, vectors) top[v] = highest[v], sum[v] = (Floats){0};
    EACH(n, columns) UNROLLED(v, vectors)
        top[v] = choose(scores[n][v] > top[v], scores[n][v], top[v]);
    EACH(n, columns) UNROLLED(v, vectors)
        sum[v] += scores[n][v] = power_of_two(scores[n][v] - top[v]);
    UNROLLED(v, vectors) {
        kept[v] = power_of_two(highest[v] - top[v]);
        highest[v] = top[v], total[v] = total[v] * kept[v] + sum[v];
    }
}

// What a band of rows takes from a chunk of columns.
typedef struct {
    float **outputs;       // by row
    const float *kept;     // by row
    const float *weights;  // [columns, tile_rows]
    const float **values;  // by column
    const float **ahead;   // by column: the keys to fetch meanwhile
    int columns, size;
} Mixture;

// outputs[r] = outputs[r] * kept[r] + the sum over n of weights[n][r] * values[n], from d on.
INLINE void mix_vectors(const Mixture m, int d, int rows, int width) {
    Floats sums[BAND][WIDTH];
    UNROLLED(r, rows) UNROLLED(v, width) sums[r][v] = (Floats){0};
    EACH(n, m.columns) {
        prefetch(m.ahead[n] + d, width * LANES);
        Floats value[WIDTH];
        UNROLLED(v, width) value[v] = ((const Unaligned *)(m.values[n] + d))[v];
        UNROLLED(r, rows) UNROLLED(v, width) sums[r][v] += m.weights[n * tile_rows + r] * value[v];
    }
    UNROLLED(r, rows) UNROLLED(v, width) {
        Unaligned *output = (Unaligned *)(m.outputs[r] + d) + v;
        *output = *output * m.kept[r] + sums[r][v];
    }
}

INLINE void mix_band(const Mixture m, int rows) {
    int d = 0;
    for (; d + WIDTH * LANES <= m.size; d += WIDTH * LANES) mix_vectors(m, d, rows, WIDTH);
    for (; d + LANES <= m.size; d += LANES) mix_vectors(m, d, rows, 1);
    for (; d < m.size; d++) EACH(r, rows) {
        float sum = 0;
        EACH(n, m.columns) sum += m.weights[n * tile_rows + r] * m.values[n][d];
        m.outputs[r][d] = m.outputs[r][d] * m.kept[r] + sum;
    }
}

static void mix(Mixture m, int rows) {
    for (; rows > 0; rows -= BAND, m.outputs += BAND, m.kept += BAND, m.weights += BAND) {
#define CASE(n) case n: mix_band(m, n); break;
        switch (MIN(rows, BAND)) { CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) }
    }
}

// `vectors` is a constant in each copy of this function, so that its loops are unrolled.
INLINE void attend_tile(const Layer layer, const Tile tile, int64_t head, int vectors) {
    int rows = tile.end_row - tile.first_row;
    int at_once = LANES == 8 && vectors > 1 ? KEYS / 2 : KEYS;  // AVX has only 16 registers
    Rows query[layer.key_size], highest, total, kept, scores[CHUNK];
    Ints positions[VECTORS];
    const float *queries[LANES * VECTORS];
    float *outputs[LANES * VECTORS], *masses[LANES * VECTORS];
    int64_t earliest = INT64_MAX, latest = 0;

    UNROLLED(v, vectors) {
        EACH(d, layer.key_size) query[d][v] = (Floats){0};
        highest[v] = (Floats){0}, total[v] = (Floats){0} + 1, positions[v] = (Ints){0};
    }
    EACH(r, rows) {
        int64_t row = (tile.first_row + r) / layer.group, position = layer.positions[row];
        int64_t own_head = head * layer.group + (tile.first_row + r) % layer.group;
        int64_t at = row * layer.kv_heads * layer.group + own_head;
        queries[r] = layer.query + row * layer.row_stride + own_head * layer.head_stride;
        outputs[r] = layer.output + at * layer.value_size, masses[r] = layer.mass + at;
        prefetch(queries[r], layer.key_size), prefetch(outputs[r], layer.value_size);
        positions[r / LANES][r % LANES] = position;
        if (position < earliest) earliest = position;
        if (position > latest) latest = position;
    }

    int64_t start = earliest - layer.window + 1, end = MIN(latest + 1, tile.end_position);
    if (start < tile.first_position) start = tile.first_position;
    const float *head_keys = layer.keys + head * layer.capacity * layer.key_size;
    const float *head_values = layer.values + head * layer.capacity * layer.value_size;
    EACH(n, MIN(end - start, CHUNK))
        prefetch(head_keys + tile.slots[start + n] * layer.key_size, layer.key_size);
    EACH(r, rows) {
        UNROLLED(d, layer.key_size) ((float *)query[d])[r] = queries[r][d];
        if (*masses[r] == no_mass) memset(outputs[r], 0, layer.value_size * sizeof(float));
        highest[r / LANES][r % LANES] = *masses[r];
    }
    EACH(d, layer.key_size) UNROLLED(v, vectors) query[d][v] *= (float)(layer.scale * M_LOG2E);

    for (; start < end; start += CHUNK) {
        int columns = MIN(end - start, CHUNK);
        const float *keys[CHUNK], *values[CHUNK], *ahead[CHUNK];
        EACH(n, (columns + KEYS - 1) / KEYS * KEYS) {  // filled up with the last column
            int64_t slot = tile.slots[MIN(start + n, end - 1)];
            keys[n] = head_keys + slot * layer.key_size;
            values[n] = head_values + slot * layer.value_size;
            ahead[n] = head_keys + tile.slots[MIN(start + CHUNK + n, end - 1)] * layer.key_size;
        }
        for (int n = 0; n < columns; n += at_once) {
            UNROLLED(next, at_once) prefetch(values[n + next], layer.value_size);
            score(scores + n, keys + n, query, layer.key_size, at_once, vectors);
        }
        if (start + columns - 1 > earliest || latest - start >= layer.window) EACH(v, vectors)
            hide(scores, v, columns, positions[v] - (int32_t)start, layer.window);
        soften(scores, columns, highest, total, kept, vectors);
        float *shrink = (float *)kept, *weights = (float *)scores;
        mix((Mixture){outputs, shrink, weights, values, ahead, columns, layer.value_size}, rows);
    }

    EACH(r, rows) {
        float own_total = total[r / LANES][r % LANES], share = 1 / own_total, *own = outputs[r];
#pragma omp simd
        EACH(d, layer.value_size) own[d] *= share;
        *masses[r] = highest[r / LANES][r % LANES] + log2f(own_total);
    }
}

// No two of the tiles may have a row in common.
void attend(const Layer *layer, const Tile *tiles, int count, int threads) {
#pragma omp parallel for collapse(2) schedule(dynamic) num_threads(threads)
    EACH(head, layer->kv_heads) EACH(index, count) {
        int64_t rows = tiles[index].end_row - tiles[index].first_row;
        if (rows <= LANES) attend_tile(*layer, tiles[index], head, 1);
        else if (rows <= 2 * LANES) attend_tile(*layer, tiles[index], head, 2);
        else attend_tile(*layer, tiles[index], head, VECTORS);
    }
}

// Copies a step's keys or values, [heads, rows, size] with the given strides, into their slots.
void store(float *stored, const float *new, const int64_t *slots, int64_t heads, int64_t rows,
           int64_t size, int64_t capacity, int64_t head_stride, int64_t row_stride, int threads) {
#pragma omp parallel for collapse(2) num_threads(threads) if (rows > 16)
    EACH(head, heads) EACH(row, rows)
        memcpy(stored + (head * capacity + slots[row]) * size,
               new + head * head_stride + row * row_stride, size * sizeof(float));
}
