/* The softmax, and the smoothed cross-entropy of softmax(states · weightᵀ + bias) with all its gradients.
   That takes a few rows at a time, so that the logits never leave the cache. */
#include "product.h"

#include <math.h>

#define CHUNK_ROWS 96

/* Overwrite each row of logits with its log-probabilities. */
void log_softmax(integer rows, integer size, float *all_logits, integer threads) {
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (integer row = 0; row < rows; row++) {
        float *logits = all_logits + row * size;
        float top = -INFINITY;
#pragma omp simd reduction(max : top)
        for (integer token = 0; token < size; token++) top = logits[token] > top ? logits[token] : top;
        float total = 0;
#pragma omp simd reduction(+ : total)
        for (integer token = 0; token < size; token++) total += exponential(logits[token] - top);
        float log_total = logf(total);
#pragma omp simd
        for (integer token = 0; token < size; token++) logits[token] = logits[token] - top - log_total;
    }
}

/* Return the row's negative log-likelihood, and write its loss and the gradient at its logits. */
static float row_loss(integer size, float *logits, integer target, float smoothing, float *loss, number *grads) {
    float top = -INFINITY;
    float logit_sum = 0;
#pragma omp simd reduction(max : top) reduction(+ : logit_sum)
    for (integer token = 0; token < size; token++) {
        top = logits[token] > top ? logits[token] : top;
        logit_sum += logits[token];
    }
    float target_logit = logits[target];
    float total = 0;
#pragma omp simd reduction(+ : total)
    for (integer token = 0; token < size; token++) {
        logits[token] = exponential(logits[token] - top);
        total += logits[token];
    }

    /* The gradient is the predicted distribution less the smoothed target. */
    float scale = 1 / total;
    float uniform = smoothing / size;
    logits[target] -= (1 - smoothing) * total;
#pragma omp simd
    for (integer token = 0; token < size; token++) grads[token] = narrow(logits[token] * scale - uniform);

    float nll = top + logf(total) - target_logit;
    *loss = nll + smoothing * (target_logit - logit_sum / size);
    return nll;
}

/* `losses` and `nlls` get a number for each row. The gradients are those of the losses' sum. */
void cross_entropy(integer rows, integer width, integer size, const number *states, const float *weight,
                   const float *bias, const integer *targets, double smoothing, float *losses, float *nlls,
                   float *grad_states, float *grad_weight, float *grad_bias, integer threads) {
    number *forwards = pack(transposed(floats(weight, size, width)), threads);
    number *backwards = pack(floats(weight, size, width), threads);
    float *logits = allocate(CHUNK_ROWS * size, sizeof(float));
    number *grads = allocate(2 * CHUNK_ROWS * size, sizeof(number));
    if (rows == 0) memset(grad_weight, 0, size * width * sizeof(float));
    memset(grad_bias, 0, size * sizeof(float));

    /* Adding to the weight's gradient passes over all of it, so that waits for two chunks. */
    for (integer first = 0; first < rows; first += 2 * CHUNK_ROWS) {
        integer count = smaller(2 * CHUNK_ROWS, rows - first);
        for (integer offset = 0; offset < count; offset += CHUNK_ROWS) {
            integer at = first + offset;
            integer chunk = smaller(CHUNK_ROWS, count - offset);
            multiply(numbers(states + at * width, chunk, width), forwards, bias, floats(logits, chunk, size), threads);
#pragma omp parallel for num_threads(threads) if (threads > 1)
            for (integer row = 0; row < chunk; row++)
                nlls[at + row] = row_loss(size, logits + row * size, targets[at + row], smoothing, losses + at + row,
                                          grads + (offset + row) * size);
        }
        matrix grad_logits = numbers(grads, count, size);
        multiply(grad_logits, backwards, NULL, floats(grad_states + first * width, count, width), threads);
        outer_sum(grad_logits, numbers(states + first * width, count, width), first > 0,
                  floats(grad_weight, size, width), threads);
        add_column_sums(grad_logits, grad_bias, threads);
    }
    free(forwards);
    free(backwards);
    free(logits);
    free(grads);
}
