/* A product reads its right operand packed: cut into panels of PANEL columns, each of which lies row after row.
   In bfloat16, neighbouring rows are interleaved in groups of two, since one instruction multiplies such a pair. */
#include "product.h"

#if LANES == 16 || defined(__aarch64__)
#define TILE_VECTORS 4 /* with 32 vector registers */
#else
#define TILE_VECTORS 2
#endif
#define TILE_ROWS 6
#define PANEL (TILE_VECTORS * LANES)
#define BLOCK_ROWS 96      /* of the left operand, which stay in the cache while all panels pass */
#define STRETCH 128        /* groups of a column that are packed at a time */
#define FEW_ROWS 24        /* for which packing would take longer than it saves */
#define OUTER_SUM_ROWS 256 /* that are packed at a time */

#ifdef BFLOAT16
#include <immintrin.h>
#define GROUP 2

/* `members` is 1 at the end of an odd row, beyond which nothing may be read. */
INLINE vector multiply_add(vector sum, const number *left, const int members, vector right) {
    int32_t pair = 0;
    memcpy(&pair, left, members * sizeof(number));
    return (vector)_mm512_dpbf16_ps((__m512)sum, (__m512bh)_mm512_set1_epi32(pair), (__m512bh)right);
}

INLINE uint32_t group_of(number first, number second) { return first | (uint32_t)second << 16; }
#else
#define GROUP 1

INLINE vector multiply_add(vector sum, const number *left, const int members, vector right) {
    return sum + *left * right;
}

INLINE uint32_t group_of(number first, number second) { return (float_bits){.value = first}.bits; }
#endif

typedef uint32_t group __attribute__((may_alias));

INLINE integer group_count(integer rows) { return round_up(rows, GROUP) / GROUP; }

/* Return the size of each of so many parts of a whole, as a multiple of `unit`. */
INLINE integer share_of(integer whole, integer parts, integer unit) { return round_up(whole, parts * unit) / parts; }

INLINE number element(const void *data, const element_type type, integer index) {
    return type == FLOATS ? narrow(((const float *)data)[index]) : ((const number *)data)[index];
}

/* Pack the groups of rows from `begin` to `end`, of a matrix whose rows are contiguous. */
INLINE void pack_rows(const element_type type, matrix m, integer begin, integer end, group *packed) {
    for (integer k = begin; k < end; k++) {
        for (integer first = 0; first < m.columns; first += PANEL) {
            integer count = smaller(PANEL, m.columns - first);
            group *to = packed + first * group_count(m.rows) + k * PANEL;
            integer at = k * GROUP * m.row_stride + first;
            integer second = at + (GROUP - 1) * m.row_stride;
#pragma omp simd
            for (integer n = 0; n < count; n++)
                to[n] = group_of(element(m.data, type, at + n), element(m.data, type, second + n));
        }
    }
}

typedef uint32_t four_groups __attribute__((vector_size(16), aligned(4), may_alias));

/* Write four groups from each of four columns as four rows of a panel. The compiler turns this into shuffles. */
INLINE void transpose_four(group columns[4][STRETCH], integer k, group *to) {
    four_groups a = *(four_groups *)&columns[0][k], b = *(four_groups *)&columns[1][k];
    four_groups c = *(four_groups *)&columns[2][k], d = *(four_groups *)&columns[3][k];
    four_groups early_ab = {a[0], b[0], a[1], b[1]}, late_ab = {a[2], b[2], a[3], b[3]};
    four_groups early_cd = {c[0], d[0], c[1], d[1]}, late_cd = {c[2], d[2], c[3], d[3]};
    *(four_groups *)to = (four_groups){early_ab[0], early_ab[1], early_cd[0], early_cd[1]};
    *(four_groups *)(to + PANEL) = (four_groups){early_ab[2], early_ab[3], early_cd[2], early_cd[3]};
    *(four_groups *)(to + 2 * PANEL) = (four_groups){late_ab[0], late_ab[1], late_cd[0], late_cd[1]};
    *(four_groups *)(to + 3 * PANEL) = (four_groups){late_ab[2], late_ab[3], late_cd[2], late_cd[3]};
}

/* Pack the columns from `begin`, a multiple of four, to `end`, of a matrix whose columns are contiguous. */
INLINE void pack_columns(const element_type type, matrix m, integer begin, integer end, group *packed) {
    for (integer n = begin; n < end; n += 4) {
        integer width = smaller(4, end - n);
        for (integer first = 0; first < m.rows / GROUP; first += STRETCH) {
            integer count = smaller(STRETCH, m.rows / GROUP - first);
            group columns[4][STRETCH];
            for (integer column = 0; column < width; column++) {
                integer at = (n + column) * m.column_stride + first * GROUP;
#pragma omp simd
                for (integer k = 0; k < count; k++)
                    columns[column][k] = group_of(element(m.data, type, at + k * GROUP),
                                                  element(m.data, type, at + k * GROUP + GROUP - 1));
            }

            group *to = packed + n / PANEL * PANEL * group_count(m.rows) + first * PANEL + n % PANEL;
            integer k = 0;
            for (; width == 4 && k + 4 <= count; k += 4) transpose_four(columns, k, to + k * PANEL);
            for (; k < count; k++)
                for (integer column = 0; column < width; column++) to[k * PANEL + column] = columns[column][k];
        }
    }
}

/* Each thread packs a stretch in the order of the memory, since reading that is what takes the time. */
static void pack_into(matrix m, group *packed, integer threads) {
    integer panel_size = group_count(m.rows) * PANEL;
    if (m.columns % PANEL) memset(packed + m.columns / PANEL * panel_size, 0, panel_size * sizeof(group));

    bool has_floats = GROUP == 1 || m.type == FLOATS;
    integer count = m.column_stride == 1 ? m.rows / GROUP : m.columns;
    integer share = share_of(count, threads, 4);
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (integer thread = 0; thread < threads; thread++) {
        integer begin = smaller(thread * share, count);
        integer end = smaller(begin + share, count);
        if (m.column_stride == 1 && has_floats)
            pack_rows(FLOATS, m, begin, end, packed);
        else if (m.column_stride == 1)
            pack_rows(NUMBERS, m, begin, end, packed);
        else if (has_floats)
            pack_columns(FLOATS, m, begin, end, packed);
        else
            pack_columns(NUMBERS, m, begin, end, packed);
    }

    if (m.rows % GROUP) {
        for (integer n = 0; n < m.columns; n++) {
            number last = element(m.data, m.type, (m.rows - 1) * m.row_stride + n * m.column_stride);
            packed[n / PANEL * panel_size + m.rows / GROUP * PANEL + n % PANEL] = group_of(last, 0);
        }
    }
}

number *pack(matrix right, integer threads) {
    group *packed = allocate(group_count(right.rows) * round_up(right.columns, PANEL), sizeof(group));
    pack_into(right, packed, threads);
    return (number *)packed;
}

typedef float tile[TILE_ROWS][PANEL];

/* `rows` and `vectors` are constants wherever this is inlined, so that the sums stay in registers. */
INLINE void multiply_tile(const int rows, const int vectors, matrix left, const number *panel, tile result) {
    const number *data = left.data;
    vector sums[TILE_ROWS][TILE_VECTORS] = {0};
#define ADD_GROUP(members)                                                                                             \
    UNROLLED for (int row = 0; row < rows; row++) UNROLLED for (int v = 0; v < vectors; v++) sums[row][v] =            \
        multiply_add(sums[row][v], data + row * left.row_stride, members, ((const vector *)panel)[v])

    for (integer k = 0; k < left.columns / GROUP; k++) {
        ADD_GROUP(GROUP);
        data += GROUP * left.column_stride;
        panel += GROUP * PANEL;
    }
    if (left.columns % GROUP) ADD_GROUP(1);

    UNROLLED for (int row = 0; row < rows; row++)
        UNROLLED for (int v = 0; v < vectors; v++) ((vector *)result[row])[v] = sums[row][v];
}

INLINE void store_row(const float *sums, const float *bias, const integer width, bool adds, matrix out) {
    float *floats = out.data;
    number *numbers = out.data;
    if (GROUP > 1 && out.type == NUMBERS) {
#pragma omp simd
        for (integer n = 0; n < width; n++) numbers[n] = narrow(sums[n] + bias[n]);
    } else {
        const float *start = adds ? floats : bias;
#pragma omp simd
        for (integer n = 0; n < width; n++) floats[n] = sums[n] + start[n];
    }
}

/* Compute up to PANEL columns of a product. The groups of `left` lie GROUP × `column_stride` apart. */
static void multiply_panel(matrix left, const number *panel, const float *bias, bool adds, matrix out) {
    static const float zeros[PANEL];
    if (!bias) bias = zeros;
    for (integer row = 0; row < left.rows;) {
        integer rest = left.rows - row;
        /* Four rows still keep the processor busy, so eight are better taken as four and four than as six and two. */
        integer rows = rest >= TILE_ROWS && rest != 8 ? TILE_ROWS : rest >= 4 ? 4 : smaller(2, rest);
        matrix strip = part(left, row, rows, 0, left.columns);
        tile sums __attribute__((aligned(64)));
        if (rows == TILE_ROWS && out.columns <= PANEL / 2)
            multiply_tile(TILE_ROWS, TILE_VECTORS / 2, strip, panel, sums);
        else if (rows == TILE_ROWS)
            multiply_tile(TILE_ROWS, TILE_VECTORS, strip, panel, sums);
        else if (rows == 4)
            multiply_tile(4, TILE_VECTORS, strip, panel, sums);
        else if (rows == 2)
            multiply_tile(2, TILE_VECTORS, strip, panel, sums);
        else
            multiply_tile(1, TILE_VECTORS, strip, panel, sums);

        for (integer done = 0; done < rows; done++, row++) {
            if (out.columns == PANEL)
                store_row(sums[done], bias, PANEL, adds, part(out, row, 1, 0, PANEL));
            else
                store_row(sums[done], bias, out.columns, adds, part(out, row, 1, 0, out.columns));
        }
    }
}

static void multiply_blocks(matrix left, const number *packed, const float *bias, bool adds, matrix out,
                            integer threads) {
    integer depth = round_up(left.columns, GROUP);
    if (threads > 1) {
        /* The threads share the rows out if each gets a few tiles, and otherwise the columns. */
        bool by_rows = left.rows >= 4 * TILE_ROWS * threads;
        integer count = by_rows ? left.rows : out.columns;
        integer parts = by_rows ? round_up(count, threads * BLOCK_ROWS) / BLOCK_ROWS : threads;
        integer share = share_of(count, parts, by_rows ? TILE_ROWS : PANEL);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
        for (integer first = 0; first < count; first += share) {
            integer size = smaller(share, count - first);
            if (by_rows)
                multiply_blocks(part(left, first, size, 0, left.columns), packed, bias, adds,
                                part(out, first, size, 0, out.columns), 1);
            else
                multiply_blocks(left, packed + first * depth, bias ? bias + first : NULL, adds,
                                part(out, 0, out.rows, first, size), 1);
        }
        return;
    }
    for (integer row = 0; row < left.rows; row += BLOCK_ROWS) {
        for (integer first = 0; first < out.columns; first += PANEL) {
            integer rows = smaller(BLOCK_ROWS, left.rows - row);
            multiply_panel(part(left, row, rows, 0, left.columns), packed + first * depth, bias ? bias + first : NULL,
                           adds, part(out, row, rows, first, smaller(PANEL, out.columns - first)));
        }
    }
}

void multiply(matrix left, const number *packed, const float *bias, matrix out, integer threads) {
    multiply_blocks(left, packed, bias, false, out, threads);
}

bool skips_packing(integer rows, matrix right) {
    return GROUP == 1 && rows <= FEW_ROWS && right.row_stride == 1 && right.rows % LANES == 0;
}

static void dot_products(matrix left, matrix right, const float *bias, matrix out) {
    for (integer n = 0; n < right.columns; n++) {
        const vector *column = (const vector *)((const float *)right.data + n * right.column_stride);
        for (integer row = 0; row < left.rows; row++) {
            const vector *values = (const vector *)((const float *)left.data + row * left.row_stride);
            vector products = {0};
            UNROLLED for (integer v = 0; v < right.rows / LANES; v++) products += values[v] * column[v];
            ((float *)out.data)[row * out.row_stride + n] = sum_of_lanes(products) + (bias ? bias[n] : 0);
        }
    }
}

void product(matrix left, matrix right, const float *bias, matrix out, integer threads) {
    if (skips_packing(left.rows, right)) {
        dot_products(left, right, bias, out);
        return;
    }
    number *packed = pack(right, threads);
    multiply_blocks(left, packed, bias, false, out, threads);
    free(packed);
}

void add_product(matrix left, matrix right, matrix out, integer threads) {
    number *packed = pack(right, threads);
    multiply_blocks(left, packed, NULL, true, out, threads);
    free(packed);
}

/* Each thread takes some rows of the result, and packs only its own columns of `left`. */
void outer_sum(matrix left, matrix right, bool adds, matrix out, integer threads) {
    if (left.rows == 0 && !adds) memset(out.data, 0, out.rows * out.columns * sizeof(float));
    integer share = share_of(left.columns, threads, PANEL);
    for (integer row = 0; row < left.rows; row += OUTER_SUM_ROWS) {
        integer rows = smaller(OUTER_SUM_ROWS, left.rows - row);
        number *packed_right = pack(part(right, row, rows, 0, right.columns), threads);
#pragma omp parallel for num_threads(threads) if (threads > 1)
        for (integer begin = 0; begin < left.columns; begin += share) {
            integer columns = smaller(share, left.columns - begin);
            number *packed_left = pack(part(left, row, rows, begin, columns), 1);
            for (integer first = 0; first < columns; first += PANEL) {
                /* A panel of `left`, read across, is a strip of its transpose. */
                integer width = smaller(PANEL, columns - first);
                matrix strip = {packed_left + first * round_up(rows, GROUP), NUMBERS, width, rows, GROUP, PANEL};
                matrix result = part(out, begin + first, width, 0, out.columns);
                multiply_blocks(strip, packed_right, NULL, adds || row > 0, result, 1);
            }
            free(packed_left);
        }
        free(packed_right);
    }
}

void add_column_sums(matrix m, float *sums, integer threads) {
    integer share = share_of(m.columns, threads, PANEL);
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (integer begin = 0; begin < m.columns; begin += share) {
        integer end = smaller(begin + share, m.columns);
        for (integer row = 0; row < m.rows; row++) {
            const number *values = (const number *)m.data + row * m.row_stride;
#pragma omp simd
            for (integer n = begin; n < end; n++) sums[n] += widen(values[n]);
        }
    }
}

/* Pack the transpose of a weight for `linear_packed`, into room that the caller has made. */
void pack_weight(integer input_width, integer output_width, float *weight, integer output_stride, integer input_stride,
                 number *packed) {
    pack_into((matrix){weight, FLOATS, input_width, output_width, input_stride, output_stride}, (group *)packed, 1);
}

void linear_packed(integer rows, integer input_width, integer output_width, const number *inputs, const number *packed,
                   const float *bias, number *outputs, integer threads) {
    multiply(numbers(inputs, rows, input_width), packed, bias, numbers(outputs, rows, output_width), threads);
}

void linear_forward(integer rows, integer input_width, integer output_width, const number *inputs, const float *weight,
                    const float *bias, number *outputs, integer threads) {
    product(numbers(inputs, rows, input_width), transposed(floats(weight, output_width, input_width)), bias,
            numbers(outputs, rows, output_width), threads);
}

void add_weight_gradient(integer rows, integer input_width, integer output_width, const number *inputs,
                         const number *grad_outputs, float *grad_weight, integer threads) {
    outer_sum(numbers(grad_outputs, rows, output_width), numbers(inputs, rows, input_width), true,
              floats(grad_weight, output_width, input_width), threads);
}

void linear_backward(integer rows, integer input_width, integer output_width, const number *inputs, const float *weight,
                     const number *grad_outputs, number *grad_inputs, float *grad_weight, float *grad_bias,
                     integer threads) {
    matrix grads = numbers(grad_outputs, rows, output_width);
    if (grad_inputs)
        product(grads, floats(weight, output_width, input_width), NULL, numbers(grad_inputs, rows, input_width),
                threads);
    if (grad_weight)
        outer_sum(grads, numbers(inputs, rows, input_width), false, floats(grad_weight, output_width, input_width),
                  threads);
    if (grad_bias) {
        memset(grad_bias, 0, output_width * sizeof(float));
        add_column_sums(grads, grad_bias, threads);
    }
}
