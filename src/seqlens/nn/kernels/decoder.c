/* Decoding with the usual recurrent network: an embedding, LSTM layers, dot-product attention, and a softmax.
   `Network.step` with `RecurrentDecoder` is the plain version. Decoding is always in float32. */
#ifndef BFLOAT16
#include "lstm.h"
#include "product.h"

#include <math.h>

#define BLOCK_ROWS 96 /* that a thread takes through a step together */

void log_softmax(integer rows, integer size, float *logits, integer threads);

/* The four structures are mirrored in decoder.py. */
typedef struct {
    const float *weight; /* null if the network has no such map */
    const float *packed; /* may be null */
    const float *bias;   /* may be null */
    integer inputs, outputs;
} linear_map;

typedef struct {
    linear_map from_inputs, from_hidden;
} lstm_layer;

typedef struct {
    const float *table;
    integer width;
    double table_scale;
    const lstm_layer *layers;
    integer layer_count;
    integer fed_width; /* of the last output that the first layer reads, or 0 */
    integer heads;
    double query_scale;
    linear_map query, merge_heads, combine, logits;
    const float *norm_weight, *norm_bias; /* null for a tanh */
    double norm_epsilon;
} decoder;

/* Keys and values are [example, key, head, width], and the mask [example, key]. */
typedef struct {
    const float *keys, *values;
    const bool *mask;
    integer length, key_width, value_width;
} source;

static integer hidden_width(const decoder *d) { return d->layers[0].from_hidden.inputs; }

/* A row of the state holds h and c for each layer, and then the last output if that is fed. */
static integer state_width(const decoder *d) { return 2 * d->layer_count * hidden_width(d) + d->fed_width; }

static void apply(const linear_map *map, matrix inputs, matrix outputs) {
    if (map->packed)
        multiply(inputs, map->packed, map->bias, outputs, 1);
    else
        product(inputs, transposed(floats(map->weight, map->outputs, map->inputs)), map->bias, outputs, 1);
}

static matrix new_matrix(integer rows, integer columns) {
    return floats(allocate(rows * columns, sizeof(float)), rows, columns);
}

static float *row_of(matrix m, integer row) { return (float *)m.data + row * m.row_stride; }

/* Write one query's context, and the mean of its heads' weights. */
static void attend(const decoder *d, const source *s, integer example, const float *query, float *context,
                   float *mean_weights, float *weights) {
    const bool *visible = s->mask + example * s->length;
    memset(mean_weights, 0, s->length * sizeof(float));
    memset(context, 0, d->heads * s->value_width * sizeof(float));
    for (integer head = 0; head < d->heads; head++, query += s->key_width, context += s->value_width) {
        integer first = example * s->length * d->heads + head;
        float top = -INFINITY;
        for (integer key = 0; key < s->length; key++) {
            const float *k = s->keys + (first + key * d->heads) * s->key_width;
            float score = 0;
#pragma omp simd reduction(+ : score)
            for (integer unit = 0; unit < s->key_width; unit++) score += query[unit] * k[unit];
            weights[key] = score * (float)d->query_scale;
            top = visible[key] && weights[key] > top ? weights[key] : top;
        }
#pragma omp simd
        for (integer key = 0; key < round_up(s->length, LANES); key++) weights[key] = exponential(weights[key] - top);
        float total = 0;
        for (integer key = 0; key < s->length; key++) total += visible[key] ? weights[key] : 0;
        for (integer key = 0; key < s->length; key++) {
            if (!visible[key]) continue;
            const float *v = s->values + (first + key * d->heads) * s->value_width;
            float weight = weights[key] / total;
            mean_weights[key] += weight / d->heads;
#pragma omp simd
            for (integer unit = 0; unit < s->value_width; unit++) context[unit] += weight * v[unit];
        }
    }
}

static void squash(const decoder *d, float *output, integer width) {
    if (!d->norm_weight) {
#pragma omp simd
        for (integer unit = 0; unit < width; unit++) output[unit] = hyperbolic_tangent(output[unit]);
        return;
    }
    float mean = 0, variance = 0;
#pragma omp simd reduction(+ : mean)
    for (integer unit = 0; unit < width; unit++) mean += output[unit] / width;
#pragma omp simd reduction(+ : variance)
    for (integer unit = 0; unit < width; unit++) variance += (output[unit] - mean) * (output[unit] - mean);
    float scale = 1 / sqrtf(variance / width + d->norm_epsilon);
#pragma omp simd
    for (integer unit = 0; unit < width; unit++)
        output[unit] = (output[unit] - mean) * scale * d->norm_weight[unit] + d->norm_bias[unit];
}

/* Run the embedding and the layers, which change the state in place. Return the view of the top layer's h. */
static matrix run_layers(const decoder *d, const integer *tokens, matrix state) {
    integer rows = state.rows, width = hidden_width(d);
    matrix embedded = new_matrix(rows, d->width + d->fed_width);
    for (integer row = 0; row < rows; row++) {
        float *to = row_of(embedded, row);
        const float *vector = d->table + tokens[row] * d->width;
#pragma omp simd
        for (integer unit = 0; unit < d->width; unit++) to[unit] = vector[unit] * (float)d->table_scale;
        memcpy(to + d->width, row_of(state, row) + state.columns - d->fed_width, d->fed_width * sizeof(float));
    }

    matrix gates = new_matrix(rows, 4 * width), more = new_matrix(rows, 4 * width);
    matrix inputs = embedded;
    for (integer layer = 0; layer < d->layer_count; layer++) {
        matrix hidden = part(state, 0, rows, 2 * layer * width, width);
        apply(&d->layers[layer].from_inputs, inputs, gates);
        apply(&d->layers[layer].from_hidden, hidden, more);
        for (integer row = 0; row < rows; row++) {
            float *h = row_of(hidden, row);
            cell_forward(width, row_of(gates, row), row_of(more, row), h, h + width);
        }
        inputs = hidden;
    }
    free(embedded.data);
    free(gates.data);
    free(more.data);
    return inputs;
}

/* Take some rows one step on. `examples` says which source each attends to. */
static void step_block(const decoder *d, const source *s, const integer *examples, const integer *tokens, matrix state,
                       float *log_probs, float *attention) {
    integer rows = state.rows, width = hidden_width(d);
    matrix hidden = run_layers(d, tokens, state);

    matrix projected = new_matrix(rows, d->heads * s->key_width);
    if (d->query.weight) apply(&d->query, hidden, projected);
    matrix queries = d->query.weight ? projected : hidden;
    matrix joined = new_matrix(rows, d->combine.inputs); /* [h; context] */
    matrix contexts = part(joined, 0, rows, width, joined.columns - width);
    matrix by_head = new_matrix(rows, d->heads * s->value_width);
    float *weights = memset(allocate(s->length + LANES, sizeof(float)), 0, (s->length + LANES) * sizeof(float));
    for (integer row = 0; row < rows; row++) {
        memcpy(row_of(joined, row), row_of(hidden, row), width * sizeof(float));
        float *context = row_of(d->merge_heads.weight ? by_head : contexts, row);
        attend(d, s, examples[row], row_of(queries, row), context, attention + row * s->length, weights);
    }
    if (d->merge_heads.weight) apply(&d->merge_heads, by_head, contexts);

    matrix outputs = new_matrix(rows, d->combine.outputs);
    apply(&d->combine, joined, outputs);
    for (integer row = 0; row < rows; row++) {
        squash(d, row_of(outputs, row), outputs.columns);
        memcpy(row_of(state, row) + state.columns - d->fed_width, row_of(outputs, row), d->fed_width * sizeof(float));
    }
    apply(&d->logits, outputs, floats(log_probs, rows, d->logits.outputs));
    log_softmax(rows, d->logits.outputs, log_probs, 1);
    free(projected.data);
    free(joined.data);
    free(by_head.data);
    free(weights);
    free(outputs.data);
}

static integer block_rows(integer rows, integer threads) {
    integer blocks = round_up(round_up(rows, BLOCK_ROWS) / BLOCK_ROWS, threads);
    return round_up(rows, blocks) / blocks;
}

/* One step of a search, in place on the state. Each example has `beam` neighbouring rows. */
void decoder_step(const decoder *d, const source *s, integer rows, integer beam, const integer *tokens, float *state,
                  float *log_probs, float *attention, integer threads) {
    integer block = block_rows(rows, threads);
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (integer first = 0; first < rows; first += block) {
        integer count = smaller(block, rows - first);
        integer examples[BLOCK_ROWS];
        for (integer row = 0; row < count; row++) examples[row] = (first + row) / beam;
        step_block(d, s, examples, tokens + first, floats(state + first * state_width(d), count, state_width(d)),
                   log_probs + first * d->logits.outputs, attention + first * s->length);
    }
}

/* Return the first index of the largest value. */
static integer largest(const float *values, integer count) {
    float top = -INFINITY;
#pragma omp simd reduction(max : top)
    for (integer index = 0; index < count; index++) top = values[index] > top ? values[index] : top;
    for (integer index = 0; index < count; index++)
        if (values[index] == top) return index;
    return 0;
}

/* A whole greedy search, which overwrites the state. An output ends where the end token is the likeliest, or at its
   limit. Its row of `log_probs` then gets that of the end token.

   tokens, log_probs, positions    [example, room]    each token, and the source position that it attended to most
   lengths, truncated              [example] */
void decoder_greedy(const decoder *d, const source *s, integer rows, float *state, const integer *limits,
                    integer start_token, integer end_token, const integer *banned, integer banned_count, integer room,
                    integer *tokens, float *log_probs, integer *positions, integer *lengths, bool *truncated,
                    integer threads) {
    integer block = block_rows(rows, threads);
    integer size = d->logits.outputs, width = state_width(d);
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (threads > 1)
    for (integer first = 0; first < rows; first += block) {
        integer count = smaller(block, rows - first);
        float *states = state + first * width;
        float *next = allocate(count * size, sizeof(float));
        float *attention = allocate(count * s->length, sizeof(float));
        integer examples[BLOCK_ROWS], last_tokens[BLOCK_ROWS];
        for (integer row = 0; row < count; row++) {
            examples[row] = first + row;
            last_tokens[row] = start_token;
        }

        for (integer step = 0; count > 0; step++) {
            step_block(d, s, examples, last_tokens, floats(states, count, width), next, attention);
            integer unfinished = 0; /* these move up, so that the rows stay together */
            for (integer row = 0; row < count; row++) {
                integer example = examples[row], at = example * room + step;
                float *choices = next + row * size;
                float ending = choices[end_token];
                choices[end_token] = -INFINITY;
                for (integer index = 0; index < banned_count; index++) choices[banned[index]] = -INFINITY;
                integer best = largest(choices, size);
                if (ending >= choices[best] || step >= limits[example]) {
                    log_probs[at] = ending;
                    lengths[example] = step;
                    truncated[example] = ending < choices[best];
                    continue;
                }
                tokens[at] = best;
                log_probs[at] = choices[best];
                positions[at] = largest(attention + row * s->length, s->length);
                memmove(states + unfinished * width, states + row * width, width * sizeof(float));
                examples[unfinished] = example;
                last_tokens[unfinished++] = best;
            }
            count = unfinished;
        }
        free(next);
        free(attention);
    }
}
#endif
