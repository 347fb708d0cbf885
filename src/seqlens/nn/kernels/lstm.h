/* The LSTM's step, which the decoder's kernel shares. */
#pragma once

#include "numbers.h"

/* Take one row a step on, in place. `gates` and `more` are summed, and `gates` gets σ(i), σ(f), tanh(g) and σ(o). */
void cell_forward(integer width, number *gates, const float *more, number *hidden, float *memory);
