/* The LSTM: c' = σ(f) c + σ(i) tanh(g) and h' = σ(o) tanh(c'), where i, f, g, o = W x + b + U h.
   A row of gates holds i, f, g and o side by side. The memory c and all gradients of the state are floats. */
#include "lstm.h"
#include "product.h"

void cell_forward(integer width, number *gates, const float *more, number *hidden, float *memory) {
    number *input = gates, *forget = gates + width, *candidate = gates + 2 * width, *output = gates + 3 * width;
#pragma omp simd
    for (integer unit = 0; unit < width; unit++) {
        float i = sigmoid(widen(input[unit]) + more[unit]);
        float f = sigmoid(widen(forget[unit]) + more[width + unit]);
        float g = hyperbolic_tangent(widen(candidate[unit]) + more[2 * width + unit]);
        float o = sigmoid(widen(output[unit]) + more[3 * width + unit]);
        memory[unit] = f * memory[unit] + i * g;
        hidden[unit] = narrow(o * hyperbolic_tangent(memory[unit]));
        input[unit] = narrow(i);
        forget[unit] = narrow(f);
        candidate[unit] = narrow(g);
        output[unit] = narrow(o);
    }
}

/* Take one row a step back. `memory` is the c that the step read, and `grad_memory` goes from that of c' to that of c.
   The gradient of h' is the sum of `grad_output` and `more`. */
static void cell_backward(integer width, const number *gates, const float *memory, const number *grad_output,
                          const float *more, float *grad_memory, number *grad_gates) {
#pragma omp simd
    for (integer unit = 0; unit < width; unit++) {
        float i = widen(gates[unit]);
        float f = widen(gates[width + unit]);
        float g = widen(gates[2 * width + unit]);
        float o = widen(gates[3 * width + unit]);
        float squashed = hyperbolic_tangent(f * memory[unit] + i * g);
        float grad_h = widen(grad_output[unit]) + more[unit];
        float grad_c = grad_memory[unit] + grad_h * o * (1 - squashed * squashed);
        grad_gates[unit] = narrow(grad_c * g * i * (1 - i));
        grad_gates[width + unit] = narrow(grad_c * memory[unit] * f * (1 - f));
        grad_gates[2 * width + unit] = narrow(grad_c * i * (1 - g * g));
        grad_gates[3 * width + unit] = narrow(grad_h * squashed * o * (1 - o));
        grad_memory[unit] = grad_c * f;
    }
}

/* One step for each row. The gates hold W x + U h, to which the bias is added. */
void lstm_step_forward(integer batch, integer width, number *gates, const float *bias, number *hidden, float *memory,
                       integer threads) {
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (integer row = 0; row < batch; row++)
        cell_forward(width, gates + row * 4 * width, bias, hidden + row * width, memory + row * width);
}

void lstm_step_backward(integer batch, integer width, const number *gates, const float *memory,
                        const number *grad_hidden, float *grad_memory, number *grad_gates, integer threads) {
    float zeros[width];
    memset(zeros, 0, sizeof zeros);
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (integer row = 0; row < batch; row++) {
        integer at = row * width;
        cell_backward(width, gates + 4 * at, memory + at, grad_hidden + at, zeros, grad_memory + at,
                      grad_gates + 4 * at);
    }
}

/* Read sequences to their lengths, from their starts or their ends. At padding the state stays and the output is zero.
   Rows do not depend on each other, so each thread takes some through all the steps.

   hidden, memory                 [batch, width]          the first state, which becomes the last
   outputs                        [batch, time, width]
   gates                          [batch, time, 4 width]  for the backward pass: the activations,
   hiddens_read, memories_read    [batch, time, width]    and the state that each step read, unless these are null */
void lstm_forward(integer batch, integer time, integer input_width, integer width, const integer *lengths,
                  integer backwards, const number *inputs, const float *weight_ih, const float *weight_hh,
                  const float *bias, number *hidden, float *memory, number *outputs, number *gates,
                  number *hiddens_read, float *memories_read, integer threads) {
    product(numbers(inputs, batch * time, input_width), transposed(floats(weight_ih, 4 * width, input_width)), NULL,
            numbers(gates, batch * time, 4 * width), threads);
    matrix recurrent = transposed(floats(weight_hh, 4 * width, width));
    number *packed = skips_packing(batch * time, recurrent) ? NULL : pack(recurrent, threads);

    integer share = round_up(batch, threads) / threads;
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (integer first = 0; first < batch; first += share) {
        integer rows = smaller(share, batch - first);
        float *from_hidden = allocate(rows * 4 * width, sizeof(float));
        for (integer step = 0; step < time; step++) {
            integer position = backwards ? time - 1 - step : step;
            matrix hiddens = numbers(hidden + first * width, rows, width);
            if (packed)
                multiply(hiddens, packed, bias, floats(from_hidden, rows, 4 * width), 1);
            else
                product(hiddens, recurrent, bias, floats(from_hidden, rows, 4 * width), 1);
            for (integer row = first; row < first + rows; row++) {
                integer state = row * width;
                integer at = (row * time + position) * width;
                if (hiddens_read) {
                    memcpy(hiddens_read + at, hidden + state, width * sizeof(number));
                    memcpy(memories_read + at, memory + state, width * sizeof(float));
                }
                if (position >= lengths[row]) {
                    memset(outputs + at, 0, width * sizeof(number));
                    continue;
                }
                cell_forward(width, gates + 4 * at, from_hidden + (row - first) * 4 * width, hidden + state,
                             memory + state);
                memcpy(outputs + at, hidden + state, width * sizeof(number));
            }
        }
        free(from_hidden);
    }
    free(packed);
}

/* The backward pass of `lstm_forward`. The gradients of the weights and the bias may be null.

   grad_hidden, grad_memory       [batch, width]          those of the last state, which become those of the first
   grad_gates                     [batch, time, 4 width]  room to work in */
void lstm_backward(integer batch, integer time, integer input_width, integer width, const integer *lengths,
                   integer backwards, const number *inputs, const float *weight_ih, const float *weight_hh,
                   const number *gates, const number *hiddens_read, const float *memories_read,
                   const number *grad_outputs, float *grad_hidden, float *grad_memory, number *grad_gates,
                   number *grad_inputs, float *grad_ih, float *grad_hh, float *grad_bias, integer threads) {
    number *recurrent = pack(floats(weight_hh, 4 * width, width), threads);
    integer share = round_up(batch, threads) / threads;
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (integer first = 0; first < batch; first += share) {
        integer rows = smaller(share, batch - first);
        float *grad_read = allocate(rows * width, sizeof(float));
        for (integer step = time - 1; step >= 0; step--) {
            integer position = backwards ? time - 1 - step : step;
            for (integer row = first; row < first + rows; row++) {
                integer state = row * width;
                integer at = (row * time + position) * width;
                if (position >= lengths[row]) {
                    memset(grad_gates + 4 * at, 0, 4 * width * sizeof(number));
                    continue;
                }
                cell_backward(width, gates + 4 * at, memories_read + at, grad_outputs + at, grad_hidden + state,
                              grad_memory + state, grad_gates + 4 * at);
            }
            matrix by_example = numbers(grad_gates, batch, time * 4 * width);
            multiply(part(by_example, first, rows, position * 4 * width, 4 * width), recurrent, NULL,
                     floats(grad_read, rows, width), 1);
            for (integer row = first; row < first + rows; row++)
                if (position < lengths[row])
                    memcpy(grad_hidden + row * width, grad_read + (row - first) * width, width * sizeof(float));
        }
        free(grad_read);
    }
    free(recurrent);

    integer rows = batch * time;
    linear_backward(rows, input_width, 4 * width, inputs, weight_ih, grad_gates, grad_inputs, grad_ih, grad_bias,
                    threads);
    linear_backward(rows, width, 4 * width, hiddens_read, weight_hh, grad_gates, NULL, grad_hh, NULL, threads);
}
