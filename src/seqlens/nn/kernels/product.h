/* Matrix products, which the other kernels are made of. */
#pragma once

#include "numbers.h"

typedef enum { NUMBERS, FLOATS } element_type;

/* A view of a matrix. */
typedef struct {
    void *data;
    element_type type;
    integer rows, columns;
    integer row_stride, column_stride;
} matrix;

INLINE matrix numbers(const number *data, integer rows, integer columns) {
    return (matrix){(void *)data, NUMBERS, rows, columns, columns, 1};
}

INLINE matrix floats(const float *data, integer rows, integer columns) {
    return (matrix){(void *)data, FLOATS, rows, columns, columns, 1};
}

INLINE matrix transposed(matrix m) {
    return (matrix){m.data, m.type, m.columns, m.rows, m.column_stride, m.row_stride};
}

INLINE matrix part(matrix m, integer row, integer rows, integer column, integer columns) {
    integer size = m.type == FLOATS ? sizeof(float) : sizeof(number);
    char *data = (char *)m.data + (row * m.row_stride + column * m.column_stride) * size;
    return (matrix){data, m.type, rows, columns, m.row_stride, m.column_stride};
}

/* Copy a matrix into the layout that `multiply` reads. One of its strides must be 1. The caller frees the copy. */
number *pack(matrix right, integer threads);

/* out = left · packed + bias. `left` holds numbers, the rows of both are contiguous, and the bias may be null. */
void multiply(matrix left, const number *packed, const float *bias, matrix out, integer threads);

/* The same for a matrix that is used only once. */
void product(matrix left, matrix right, const float *bias, matrix out, integer threads);

/* Whether so few rows in all are multiplied by a matrix that `product` is quickest without packing it. */
bool skips_packing(integer rows, matrix right);

/* out += left · right, where `out` holds floats. */
void add_product(matrix left, matrix right, matrix out, integer threads);

/* Write or add leftᵀ · right, the sum of the rows' outer products, to contiguous floats. */
void outer_sum(matrix left, matrix right, bool adds, matrix out, integer threads);

/* Add each column's sum to `sums`. The matrix holds numbers. */
void add_column_sums(matrix m, float *sums, integer threads);

/* The gradients of outputs = inputs · weightᵀ + bias. Those that are null are skipped. */
void linear_backward(integer rows, integer input_width, integer output_width, const number *inputs, const float *weight,
                     const number *grad_outputs, number *grad_inputs, float *grad_weight, float *grad_bias,
                     integer threads);
