// Attention for one tile of rows, in float32. It reads keys and values where they lie in the store.
//
// Each lane of a vector is one row, so a softmax needs no sum across lanes, and the store needs no
// transposing. The softmax is the running one of FlashAttention, in powers of two. native.py
// compiles and calls this file, and decoding/plans.py plans its work.

#include <math.h>

#include "vectors.h"

enum { VECTORS = LANES == 8 ? 1 : 3 };  // AVX has only 16 registers
enum { BAND = 8, CHUNK = 64 };  // BAND * VECTORS sums stay in registers, and a chunk in L1
enum { AHEAD = 2 * BAND };      // keys are fetched this many columns before their use

typedef Floats Rows[VECTORS];  // one number for each row of a tile

// Heads that share keys count as extra rows: a tile's row r is the step's row r / group.
typedef struct {
    int64_t first_row, end_row, first_position, end_position;
    const int64_t *slots;  // by position
} Tile;

typedef struct {
    const float *query;         // [rows, heads, key_size]
    const float *keys;          // [kv_heads, capacity, key_size]
    const float *values;        // [kv_heads, capacity, value_size]
    const int64_t *positions;   // [rows]
    float *output;              // [rows, heads, value_size], over the columns seen so far
    float *mass;                // [rows, heads]: log2 of the softmax's denominator so far
    int64_t kv_heads, group, capacity, key_size, value_size, window;
    double scale;
} Layer;

const int tile_rows = LANES * VECTORS, band = BAND;

INLINE Floats choose(Ints condition, Floats yes, Floats no) {
    return (Floats)((condition & (Ints)yes) | (~condition & (Ints)no));
}

// For x <= 0, to float32's precision. Tiny results become 0, since subnormal numbers are slow.
INLINE Floats power_of_two(Floats x) {
    Floats shifted = x + 0x1.8p23f;  // its lowest bits are now x, rounded to a whole number
    Floats y = (x - (shifted - 0x1.8p23f)) * (float)M_LN2, series = {0};  // the rest is e to the y
    static const float taylor[] = {1 / 5040., 1 / 720., 1 / 120., 1 / 24., 1 / 6., 1 / 2., 1, 1};
    UNROLLED(term, 8) series = series * y + taylor[term];
    Floats whole = (Floats)((((Ints)shifted + 127) & 255) << 23);
    return choose(x < -100, (Floats){0}, series * whole);
}

INLINE void prefetch(const float **columns, int size) {
    UNROLLED(n, BAND) for (int d = 0; d < size; d += 16) __builtin_prefetch(columns[n] + d);
}

// scores[n] = the sum over d of keys[n][d] * query[d], for a band of columns n.
INLINE void score(Rows *scores, const float **keys, Rows *query, int size, int vectors) {
    Rows sums[BAND] = {0};
    UNROLLED(d, size) UNROLLED(n, BAND) UNROLLED(v, vectors)
        sums[n][v] += keys[n][d] * query[d][v];
    UNROLLED(n, BAND) UNROLLED(v, vectors) scores[n][v] = sums[n][v];
}

// output[d] = output[d] * kept + the sum over n of values[n][d] * weights[n], for a band of d.
INLINE void mix(Rows *output, Rows kept, const float **values, Rows *weights, int first_d,
                int columns, int vectors) {
    Rows sums[BAND] = {0};
    EACH(n, columns) UNROLLED(d, BAND) UNROLLED(v, vectors)
        sums[d][v] += values[n][first_d + d] * weights[n][v];
    UNROLLED(d, BAND) UNROLLED(v, vectors)
        output[first_d + d][v] = output[first_d + d][v] * kept[v] + sums[d][v];
}

// Turns scores into weights, and returns the factor by which all earlier weights shrink.
// `distance` is each row's position less that of the first column.
INLINE Floats soften(Rows *scores, int v, int columns, Ints distance, int window, Floats *highest,
                     Floats *total) {
    Floats top = *highest, sum = {0};
    EACH(n, columns) {
        Ints is_visible = (distance >= n) & (distance - n < window);
        scores[n][v] = choose(is_visible, scores[n][v], (Floats){0} - INFINITY);
        top = choose(scores[n][v] > top, scores[n][v], top);
    }
    EACH(n, columns) sum += scores[n][v] = power_of_two(scores[n][v] - top);
    Floats kept = power_of_two(*highest - top);
    *highest = top;
    *total = *total * kept + sum;
    return kept;
}

// `vectors` is a constant in each copy of this function, so that its loops are unrolled.
INLINE void attend_tile(const Layer layer, const Tile tile, int64_t head, int vectors) {
    int rows = tile.end_row - tile.first_row;
    Rows query[layer.key_size], output[layer.value_size], highest, total, kept, scores[CHUNK];
    Ints positions[VECTORS];
    int64_t places[LANES * VECTORS], earliest = INT64_MAX, latest = 0;

    UNROLLED(v, vectors) {
        EACH(d, layer.key_size) query[d][v] = (Floats){0};
        EACH(d, layer.value_size) output[d][v] = (Floats){0};
        highest[v] = (Floats){0}, total[v] = (Floats){0} + 1, positions[v] = (Ints){0};
    }
    float scale = layer.scale * M_LOG2E;
    EACH(r, rows) {
        int64_t row = (tile.first_row + r) / layer.group;
        int64_t in_group = (tile.first_row + r) % layer.group;
        int64_t at = (row * layer.kv_heads + head) * layer.group + in_group;
        int64_t position = layer.positions[row];
        int v = r / LANES, lane = r % LANES;
        EACH(d, layer.key_size) query[d][v][lane] = layer.query[at * layer.key_size + d] * scale;
        EACH(d, layer.value_size) output[d][v][lane] = layer.output[at * layer.value_size + d];
        places[r] = at, highest[v][lane] = layer.mass[at], positions[v][lane] = position;
        if (position < earliest) earliest = position;
        if (position > latest) latest = position;
    }

    int64_t start = earliest - layer.window + 1, end = latest + 1;
    if (start < tile.first_position) start = tile.first_position;
    if (end > tile.end_position) end = tile.end_position;
    for (; start < end; start += CHUNK) {
        int columns = end - start < CHUNK ? end - start : CHUNK;
        const float *keys[CHUNK + AHEAD], *values[CHUNK + AHEAD];
        EACH(n, CHUNK + AHEAD) {  // the last band is filled up with the last column
            int64_t position = start + n < end ? start + n : end - 1;
            int64_t slot = head * layer.capacity + tile.slots[position];
            keys[n] = layer.keys + slot * layer.key_size;
            values[n] = layer.values + slot * layer.value_size;
        }
        for (int n = 0; n < columns; n += BAND) {
            prefetch(keys + n + AHEAD, layer.key_size);
            prefetch(values + n, layer.value_size);
            score(scores + n, keys + n, query, layer.key_size, vectors);
        }
        UNROLLED(v, vectors) {
            Ints distance = positions[v] - (int32_t)start;
            kept[v] = soften(scores, v, columns, distance, layer.window, highest + v, total + v);
        }
        for (int d = 0; d < layer.value_size; d += BAND)
            mix(output, kept, values, scores, d, columns, vectors);
    }

    EACH(d, layer.value_size) UNROLLED(v, vectors) output[d][v] /= total[v];
    EACH(r, rows) {
        int v = r / LANES, lane = r % LANES;
        float *own = layer.output + places[r] * layer.value_size;
        EACH(d, layer.value_size) own[d] = output[d][v][lane];
        layer.mass[places[r]] = highest[v][lane] + log2f(total[v][lane]);
    }
}

// No two of the tiles may have a row in common.
void attend(const Layer *layer, const Tile *tiles, int count, int threads) {
#pragma omp parallel for collapse(2) schedule(dynamic) num_threads(threads)
    EACH(head, layer->kv_heads) EACH(index, count) {
        int64_t rows = tiles[index].end_row - tiles[index].first_row;
        if (rows <= LANES) attend_tile(*layer, tiles[index], head, 1);
        else if (VECTORS > 2 && rows <= 2 * LANES) attend_tile(*layer, tiles[index], head, 2);
        else attend_tile(*layer, tiles[index], head, VECTORS);
    }
}
