/* SOAP for one weight, a block at a time, so that all the steps of a block stay in the cache.
   `training/optimizers/soap.py` has the equations. The state's tensors hold this weight's blocks, row after row. */
#include "product.h"

#include <math.h>

static void narrow_block(matrix block, number *to) {
    for (integer row = 0; row < block.rows; row++) {
        const float *from = (const float *)block.data + row * block.row_stride;
#pragma omp simd
        for (integer n = 0; n < block.columns; n++) to[row * block.columns + n] = narrow(from[n]);
    }
}

static matrix block_of(const float *data, integer height, integer width, integer rows, integer columns, integer index) {
    integer across = width / columns;
    return part(floats(data, height, width), index / across * rows, rows, index % across * columns, columns);
}

static void move_towards(float *average, const float *newest, integer count, float rate) {
#pragma omp simd
    for (integer index = 0; index < count; index++) average[index] += rate * (newest[index] - average[index]);
}

void soap_covariances(integer height, integer width, integer rows, integer columns, const float *grad,
                      float *row_covariances, float *column_covariances, double rate, integer threads) {
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (integer index = 0; index < height * width / (rows * columns); index++) {
        number *narrowed = allocate(rows * columns, sizeof(number));
        float *newest = allocate(rows > columns ? rows * rows : columns * columns, sizeof(float));
        narrow_block(block_of(grad, height, width, rows, columns, index), narrowed);
        matrix block = numbers(narrowed, rows, columns);

        product(block, transposed(block), NULL, floats(newest, rows, rows), 1);
        move_towards(row_covariances + index * rows * rows, newest, rows * rows, rate);
        outer_sum(block, block, false, floats(newest, columns, columns), 1);
        move_towards(column_covariances + index * columns * columns, newest, columns * columns, rate);
        free(narrowed);
        free(newest);
    }
}

void soap_update(integer height, integer width, integer rows, integer columns, const float *grad, float *weight,
                 float *means, float *squares, const number *row_bases, const number *column_bases, integer step,
                 double learning_rate, double beta1, double beta2, double epsilon, integer threads) {
    integer size = rows * columns;
    float step_size = learning_rate / (1 - pow(beta1, step));
    float root_correction = 1 / sqrt(1 - pow(beta2, step));
    float mean_rate = 1 - beta1, square_rate = 1 - beta2, floor = epsilon;
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (integer index = 0; index < height * width / size; index++) {
        matrix row_basis = numbers(row_bases + index * rows * rows, rows, rows);
        matrix column_basis = numbers(column_bases + index * columns * columns, columns, columns);
        float *mean = means + index * size;
        float *square = squares + index * size;
        number *whole = allocate(size, sizeof(number));
        number *half_turned = allocate(size, sizeof(number));
        float *rotated = allocate(size, sizeof(float));

        narrow_block(block_of(grad, height, width, rows, columns, index), whole);
        product(numbers(whole, rows, columns), column_basis, NULL, numbers(half_turned, rows, columns), 1);
        outer_sum(row_basis, numbers(half_turned, rows, columns), false, floats(rotated, rows, columns), 1);

#pragma omp simd
        for (integer at = 0; at < size; at++) {
            mean[at] += mean_rate * (rotated[at] - mean[at]);
            square[at] += square_rate * (rotated[at] * rotated[at] - square[at]);
            whole[at] = narrow(-step_size * mean[at] / (sqrtf(square[at]) * root_correction + floor));
        }

        product(numbers(whole, rows, columns), transposed(column_basis), NULL, numbers(half_turned, rows, columns), 1);
        add_product(row_basis, numbers(half_turned, rows, columns),
                    block_of(weight, height, width, rows, columns, index), 1);
        free(whole);
        free(half_turned);
        free(rotated);
    }
}
