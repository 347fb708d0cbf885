/* Softmax attention over short sequences, where a matrix product for each head would be all overhead.

   weights = softmax(queries · keysᵀ) over the keys that the mask shows, and outputs = weights · values.
   The queries, keys and values are [batch, head, time, width], and each comes with its first three strides.
   The outputs and all gradients are [batch, time, head, width], and the weights are [batch, head, query, key]. */
#include "numbers.h"

#include <math.h>

#define STRIDED(name) const number *name, integer name##_batch, integer name##_head, integer name##_time
#define LOAD_HEAD(name, rows, to)                                                                                      \
    load_head(name + example * name##_batch + head * name##_head, rows, name##_time, width, size, to)

/* Copy the rows of one head into floats, each padded with zeros to whole vectors. */
static void load_head(const number *from, integer rows, integer stride, integer width, integer size, vector *to) {
    for (integer row = 0; row < rows; row++) {
        to[(row + 1) * size - 1] = (vector){0};
        float *floats = (float *)(to + row * size);
#pragma omp simd
        for (integer unit = 0; unit < width; unit++) floats[unit] = widen(from[row * stride + unit]);
    }
}

static void store_head(const vector *from, integer rows, integer stride, integer width, integer size, number *to) {
    for (integer row = 0; row < rows; row++) {
        const float *floats = (const float *)(from + row * size);
#pragma omp simd
        for (integer unit = 0; unit < width; unit++) to[row * stride + unit] = narrow(floats[unit]);
    }
}

INLINE float dot(const vector *left, const vector *right, integer size) {
    vector products = left[0] * right[0];
    for (integer v = 1; v < size; v++) products += left[v] * right[v];
    return sum_of_lanes(products);
}

/* out = Σ factors[row · stride] rows[row] */
INLINE void weighted_sum(const float *factors, integer stride, const vector *rows, integer count, integer size,
                         vector *out) {
    for (integer v = 0; v < size; v++) {
        vector sum = {0};
        for (integer row = 0; row < count; row++) sum += factors[row * stride] * rows[row * size + v];
        out[v] = sum;
    }
}

void attention_forward(integer batch, integer heads, integer query_count, integer key_count, integer width,
                       STRIDED(queries), STRIDED(keys), STRIDED(values), const bool *mask, integer mask_batch,
                       integer mask_query, float *weights, number *outputs, integer threads) {
    integer size = round_up(width, LANES) / LANES;
    integer stride = heads * width;
    integer padded_count = round_up(key_count, LANES);
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (integer pair = 0; pair < batch * heads; pair++) {
        integer example = pair / heads;
        integer head = pair % heads;
        vector q[query_count * size], k[key_count * size], v[key_count * size];
        LOAD_HEAD(queries, query_count, q);
        LOAD_HEAD(keys, key_count, k);
        LOAD_HEAD(values, key_count, v);

        /* Each stage is done for all the queries, so that the processor can overlap them. */
        float scores[query_count][padded_count];
        memset(scores, 0, sizeof scores);
        for (integer query = 0; query < query_count; query++) {
            const bool *visible = mask + example * mask_batch + query * mask_query;
            float top = -INFINITY;
            for (integer key = 0; key < key_count; key++) {
                if (!visible[key]) continue;
                float score = dot(q + query * size, k + key * size, size);
                scores[query][key] = score;
                top = score > top ? score : top;
            }
#pragma omp simd
            for (integer key = 0; key < padded_count; key++) scores[query][key] -= top;
        }
        float *all_scores = scores[0];
#pragma omp simd
        for (integer index = 0; index < query_count * padded_count; index++)
            all_scores[index] = exponential(all_scores[index]);

        for (integer query = 0; query < query_count; query++) {
            const bool *visible = mask + example * mask_batch + query * mask_query;
            float *row = weights + (pair * query_count + query) * key_count;
            float total = 0;
            for (integer key = 0; key < key_count; key++) {
                row[key] = visible[key] ? scores[query][key] : 0;
                total += row[key];
            }
            float scale = total == 0 ? 0 : 1 / total; /* a query may see no key at all */
            for (integer key = 0; key < key_count; key++) row[key] *= scale;
            weighted_sum(row, 1, v, key_count, size, q + query * size);
        }
        store_head(q, query_count, stride, width, size, outputs + example * query_count * stride + head * width);
    }
}

/* `grad_weights` is null where nothing but the outputs has used the weights. */
void attention_backward(integer batch, integer heads, integer query_count, integer key_count, integer width,
                        STRIDED(queries), STRIDED(keys), STRIDED(values), const float *weights,
                        const number *grad_outputs, const float *grad_weights, number *grad_queries, number *grad_keys,
                        number *grad_values, integer threads) {
    integer size = round_up(width, LANES) / LANES;
    integer stride = heads * width;
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (integer pair = 0; pair < batch * heads; pair++) {
        integer example = pair / heads;
        integer head = pair % heads;
        integer queries_at = example * query_count * stride + head * width;
        integer keys_at = example * key_count * stride + head * width;
        integer weights_at = pair * query_count * key_count;
        const float *head_weights = weights + weights_at;
        vector by_query[query_count * size], by_key[key_count * size];

        float grad_scores[query_count][key_count];
        load_head(grad_outputs + queries_at, query_count, stride, width, size, by_query);
        LOAD_HEAD(values, key_count, by_key);
        for (integer query = 0; query < query_count; query++) {
            const float *row = head_weights + query * key_count;
            float mean = 0;
            for (integer key = 0; key < key_count; key++) {
                float grad = dot(by_query + query * size, by_key + key * size, size);
                if (grad_weights) grad += grad_weights[weights_at + query * key_count + key];
                grad_scores[query][key] = grad;
                mean += row[key] * grad;
            }
            for (integer key = 0; key < key_count; key++)
                grad_scores[query][key] = row[key] * (grad_scores[query][key] - mean);
        }

        for (integer key = 0; key < key_count; key++)
            weighted_sum(head_weights + key, key_count, by_query, query_count, size, by_key + key * size);
        store_head(by_key, key_count, stride, width, size, grad_values + keys_at);

        LOAD_HEAD(keys, key_count, by_key);
        for (integer query = 0; query < query_count; query++)
            weighted_sum(grad_scores[query], 1, by_key, key_count, size, by_query + query * size);
        store_head(by_query, query_count, stride, width, size, grad_queries + queries_at);

        LOAD_HEAD(queries, query_count, by_query);
        for (integer key = 0; key < key_count; key++)
            weighted_sum(&grad_scores[0][key], key_count, by_query, query_count, size, by_key + key * size);
        store_head(by_key, key_count, stride, width, size, grad_keys + keys_at);
    }
}
