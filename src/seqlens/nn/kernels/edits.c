/* The smoothed cross-entropy of an edit transducer, with all its gradients. nn/outputs/edits.py has the equations.
   A cell is a step of the target and a place of the pointer. Only those that survive pruning are computed. */
#ifndef BFLOAT16 /* the recurrence multiplies many probabilities, so it always takes floats */
#include "product.h"

#include <math.h>

enum { INSERT, SUBSTITUTE, COPY, ACTIONS };
#define END 3
#define TARGET_GAPS 10
#define SOURCE_GAPS 5
#define NEVER -60.0f
#define MIN_PROBABILITY 1e-30f

/* What all the pairs of a batch share. A cell's logits are those of the tokens, and then those of the actions. */
typedef struct {
    integer width, size, outputs, source_length;
    const float *gaps, *bias; /* without gaps there is no copying */
    number *forwards, *backwards;
    float prune, smoothing;
    float *grad_gaps, *grad_weight, *grad_bias;
} layer;

/* One pair. The places are its `length` tokens of text and then the end, whose position in the source is `last`. */
typedef struct {
    integer length, last, steps;
    const integer *source, *target;
    const float *scores, *from_steps, *from_source;
    float *grad_scores, *grad_steps, *grad_source;
} pair;

typedef struct {
    integer step, place, target_gap, source_gap;
    float stop; /* the probability that the pointer stops here */
} cell;

/* What the forward pass keeps for the backward pass. */
typedef struct {
    cell *cells;
    integer *first_cells;      /* of each step */
    float *hidden, *probs;     /* a row for each cell */
    float *grad_mixtures;      /* for each step, the loss's gradient at the probability of each id */
    double *arrivals;          /* for each step and place, the probability that the pointer gets there */
    double *stop_sums, *sums;  /* what each step's stops, and its next pointer, were divided by */
    double *pointer, *grads;   /* a number for each place */
    integer *matches, *target_gaps;
} tape;

static double logistic(float x) { return 1 / (1 + exp(-(double)x)); }

static void softmax(integer count, float *logits) {
    float top = -INFINITY;
#pragma omp simd reduction(max : top)
    for (integer i = 0; i < count; i++) top = logits[i] > top ? logits[i] : top;
    float total = 0;
#pragma omp simd reduction(+ : total)
    for (integer i = 0; i < count; i++) {
        logits[i] = exponential(logits[i] - top);
        total += logits[i];
    }
#pragma omp simd
    for (integer i = 0; i < count; i++) logits[i] /= total;
}

static void add(integer count, const float *restrict from, float *restrict to) {
#pragma omp simd
    for (integer i = 0; i < count; i++) to[i] += from[i];
}

static integer position(const pair *p, integer place) { return place < p->length ? place : p->last; }

/* Add a target token to the table of longest common subsequences. */
static void follow_matches(const pair *p, tape *t, integer token) {
    integer before = t->matches[0], longest = 0;
    t->target_gaps[0]++;
    for (integer place = 1; place <= p->length; place++) {
        integer extended = before + (p->source[place - 1] == token);
        before = t->matches[place];
        longest = extended > longest ? extended : longest;
        t->target_gaps[place] = longest > before ? 0 : t->target_gaps[place] + 1;
        t->matches[place] = longest > before ? longest : before;
    }
}

/* Scan on from the pointer, and add a cell for each place where it is likely enough to stop. */
static void find_stops(const layer *l, const pair *p, tape *t, integer step) {
    const float *scores = p->scores + step * l->source_length;
    double *arrivals = t->arrivals + step * (p->length + 1);
    double *stops = t->pointer;
    double passing = 0, top = 0, total = 0;
    for (integer place = 0; place <= p->length; place++) {
        arrivals[place] = passing + t->pointer[place];
        double stopping = place < p->length ? logistic(scores[place]) : 1;
        stops[place] = arrivals[place] * stopping;
        passing = arrivals[place] * (1 - stopping);
        top = fmax(top, stops[place]);
    }
    integer count = t->first_cells[step], last_match = 0;
    for (integer place = 0; place <= p->length; place++) {
        if (place > 0 && t->matches[place] > t->matches[place - 1]) last_match = place;
        if (place < p->length && stops[place] < l->prune * top) continue;
        integer target_gap = smaller(t->target_gaps[place], TARGET_GAPS - 1);
        integer source_gap = TARGET_GAPS + smaller(place - last_match, SOURCE_GAPS - 1);
        t->cells[count++] = (cell){step, place, target_gap, source_gap, stops[place]};
        total += stops[place];
    }
    for (integer index = t->first_cells[step]; index < count; index++) t->cells[index].stop /= total;
    t->first_cells[step + 1] = count;
    t->stop_sums[step] = total;
}

/* Compute the probabilities of the tokens and of the actions in a step's cells. */
static void choose(const layer *l, const pair *p, tape *t, integer step) {
    integer first = t->first_cells[step], end = t->first_cells[step + 1], width = l->width;
    for (integer index = first; index < end; index++) {
        cell c = t->cells[index];
        float *hidden = t->hidden + index * width;
        memcpy(hidden, p->from_steps + step * width, width * sizeof(float));
        add(width, p->from_source + position(p, c.place) * width, hidden);
        if (l->gaps) add(width, l->gaps + c.target_gap * width, hidden);
        if (l->gaps) add(width, l->gaps + c.source_gap * width, hidden);
#pragma omp simd
        for (integer i = 0; i < width; i++) hidden[i] = hidden[i] < 0 ? 0 : hidden[i];
    }
    multiply(numbers(t->hidden + first * width, end - first, width), l->forwards, l->bias,
             floats(t->probs + first * l->outputs, end - first, l->outputs), 1);
    for (integer index = first; index < end; index++) {
        float *tokens = t->probs + index * l->outputs, *actions = tokens + l->size;
        integer allowed = 1;
        if (t->cells[index].place < p->length) {
            tokens[END] += NEVER;
            allowed = l->gaps ? ACTIONS : COPY;
        }
        softmax(l->size, tokens);
        softmax(allowed, actions);
        for (integer action = allowed; action < ACTIONS; action++) actions[action] = 0;
    }
}

/* Mix the cells' distributions, add the step's losses, and keep the gradient at the mixture. */
static void add_losses(const layer *l, const pair *p, tape *t, integer step, double *loss, double *nll) {
    integer ids = l->size + l->source_length;
    float *mixture = t->grad_mixtures + step * ids;
    memset(mixture, 0, ids * sizeof(float));
    for (integer index = t->first_cells[step]; index < t->first_cells[step + 1]; index++) {
        cell c = t->cells[index];
        const float *tokens = t->probs + index * l->outputs, *actions = tokens + l->size;
        float writes = c.stop * (actions[INSERT] + actions[SUBSTITUTE]);
#pragma omp simd
        for (integer token = 0; token < l->size; token++) mixture[token] += writes * tokens[token];
        if (actions[COPY] > 0) mixture[p->source[c.place]] += c.stop * actions[COPY];
    }
    integer possible = l->size;
    for (integer id = l->size; id < ids; id++) possible += l->gaps && p->source[id - l->size] == id;
    for (integer id = 0; id < ids; id++) {
        if (id >= l->size && !(l->gaps && p->source[id - l->size] == id)) continue;
        bool is_target = id == p->target[step], is_clamped = mixture[id] < MIN_PROBABILITY;
        float share = l->smoothing / possible + is_target * (1 - l->smoothing);
        float log_prob = logf(is_clamped ? MIN_PROBABILITY : mixture[id]);
        *loss -= share * log_prob;
        if (is_target) *nll -= log_prob;
        mixture[id] = is_clamped ? 0 : -share / mixture[id];
    }
}

/* The probabilities that a cell writes the step's target token at all, and does so and stays, or moves on. */
typedef struct {
    float token, staying, moving;
} evidence;

static evidence weigh(const layer *l, const pair *p, cell c, const float *tokens) {
    const float *actions = tokens + l->size;
    integer written = p->target[c.step];
    float token = written < l->size ? tokens[written] : 0;
    float copying = c.place < p->length && p->source[c.place] == written ? actions[COPY] : 0;
    return (evidence){token, actions[INSERT] * token, actions[SUBSTITUTE] * token + copying};
}

static void move_pointer(const layer *l, const pair *p, tape *t, integer step) {
    memset(t->pointer, 0, (p->length + 1) * sizeof(double));
    for (integer index = t->first_cells[step]; index < t->first_cells[step + 1]; index++) {
        cell c = t->cells[index];
        evidence e = weigh(l, p, c, t->probs + index * l->outputs);
        t->pointer[c.place] += c.stop * fmax(e.staying, MIN_PROBABILITY);
        if (c.place < p->length) t->pointer[c.place + 1] += c.stop * fmax(e.moving, MIN_PROBABILITY);
    }
    double total = 0;
    for (integer place = 0; place <= p->length; place++) total += t->pointer[place];
    for (integer place = 0; place <= p->length; place++) t->pointer[place] /= total;
    t->sums[step] = total;
}

/* Overwrite a cell's probabilities with the gradients at its logits, and return the gradient at its stop.
   `t->pointer` holds the gradient at the next step's pointer. */
static double cell_backward(const layer *l, const pair *p, tape *t, cell c, float *tokens) {
    const float *grad_mixture = t->grad_mixtures + c.step * (l->size + l->source_length);
    float *actions = tokens + l->size;
    bool is_text = c.place < p->length;
    evidence e = weigh(l, p, c, tokens);
    double at_stay = t->pointer[c.place] / t->sums[c.step];
    double at_move = is_text ? t->pointer[c.place + 1] / t->sums[c.step] : 0;
    double grad_stop = at_stay * fmax(e.staying, MIN_PROBABILITY) + at_move * fmax(e.moving, MIN_PROBABILITY);
    if (e.staying < MIN_PROBABILITY) at_stay = 0;
    if (e.moving < MIN_PROBABILITY) at_move = 0;

    float at_write = 0;
#pragma omp simd reduction(+ : at_write)
    for (integer token = 0; token < l->size; token++) at_write += grad_mixture[token] * tokens[token];
    double at_actions[ACTIONS] = {at_write + at_stay * e.token, at_write + at_move * e.token, 0};
    if (actions[COPY] > 0) {
        integer copied = p->source[c.place];
        at_actions[COPY] = grad_mixture[copied] + at_move * (copied == p->target[c.step]);
        grad_stop += actions[COPY] * grad_mixture[copied];
    }
    grad_stop += (actions[INSERT] + actions[SUBSTITUTE]) * at_write;

    float writes = c.stop * (actions[INSERT] + actions[SUBSTITUTE]);
    float at_target = c.stop * e.token * (at_stay * actions[INSERT] + at_move * actions[SUBSTITUTE]);
    float mean = writes * at_write + at_target;
#pragma omp simd
    for (integer token = 0; token < l->size; token++) tokens[token] *= writes * grad_mixture[token] - mean;
    if (p->target[c.step] < l->size) tokens[p->target[c.step]] += at_target;

    double action_mean = 0;
    for (int action = 0; action < ACTIONS; action++) action_mean += actions[action] * at_actions[action];
    for (int action = 0; action < ACTIONS; action++) actions[action] *= c.stop * (at_actions[action] - action_mean);
    return grad_stop;
}

/* Take one step back, and leave the gradient at this step's pointer in `t->pointer`. Scaling a pointer changes no
   stop, so its own normalisation adds no term. */
static void step_backward(const layer *l, const pair *p, tape *t, integer step) {
    integer first = t->first_cells[step], end = t->first_cells[step + 1];
    memset(t->grads, 0, (p->length + 1) * sizeof(double));
    double mean = 0;
    for (integer index = first; index < end; index++) {
        cell c = t->cells[index];
        t->grads[c.place] = cell_backward(l, p, t, c, t->probs + index * l->outputs);
        mean += c.stop * t->grads[c.place];
    }
    for (integer index = first; index < end; index++) {
        double *grad = t->grads + t->cells[index].place;
        *grad = (*grad - mean) / t->stop_sums[step];
    }
    const double *arrivals = t->arrivals + step * (p->length + 1);
    t->pointer[p->length] = t->grads[p->length];
    for (integer place = p->length - 1; place >= 0; place--) {
        integer at = step * l->source_length + place;
        double stopping = logistic(p->scores[at]), further = t->pointer[place + 1];
        p->grad_scores[at] = arrivals[place] * (t->grads[place] - further) * stopping * (1 - stopping);
        t->pointer[place] = t->grads[place] * stopping + further * (1 - stopping);
    }
}

/* Pass the gradients at all the logits of a pair back through the hidden layer. */
static void hidden_backward(const layer *l, const pair *p, tape *t, float *grad_hidden) {
    integer count = t->first_cells[p->steps], width = l->width;
    matrix grad_logits = numbers(t->probs, count, l->outputs);
    outer_sum(grad_logits, numbers(t->hidden, count, width), true, floats(l->grad_weight, l->outputs, width), 1);
    add_column_sums(grad_logits, l->grad_bias, 1);
    multiply(grad_logits, l->backwards, NULL, floats(grad_hidden, count, width), 1);
    for (integer index = 0; index < count; index++) {
        cell c = t->cells[index];
        float *grad = grad_hidden + index * width;
#pragma omp simd
        for (integer i = 0; i < width; i++) grad[i] = t->hidden[index * width + i] > 0 ? grad[i] : 0;
        add(width, grad, p->grad_steps + c.step * width);
        add(width, grad, p->grad_source + position(p, c.place) * width);
        if (l->gaps) add(width, grad, l->grad_gaps + c.target_gap * width);
        if (l->gaps) add(width, grad, l->grad_gaps + c.source_gap * width);
    }
}

static void pair_loss(const layer *l, const pair *p, tape *t, float *grad_hidden, double *loss, double *nll) {
    for (integer place = 0; place <= p->length; place++) {
        t->pointer[place] = place == 0;
        t->matches[place] = t->target_gaps[place] = 0;
    }
    t->first_cells[0] = 0;
    for (integer step = 0; step < p->steps; step++) {
        find_stops(l, p, t, step);
        choose(l, p, t, step);
        add_losses(l, p, t, step, loss, nll);
        move_pointer(l, p, t, step);
        follow_matches(p, t, p->target[step]);
    }
    memset(t->pointer, 0, (p->length + 1) * sizeof(double));
    for (integer step = p->steps - 1; step >= 0; step--) step_backward(l, p, t, step);
    hidden_backward(l, p, t, grad_hidden);
}

/* `bounds` has the `length`, `last` and `steps` of each pair. The loss, the negative log-likelihood and the loss's
   gradients are added to their tensors. */
void edits_loss(integer rows, integer target_length, integer source_length, integer width, integer size,
                const integer *source, const integer *target, const integer *bounds, double prune, double smoothing,
                const float *scores, const float *from_steps, const float *from_source, const float *weight,
                const float *bias, const float *gaps, double *losses, float *grad_scores, float *grad_steps,
                float *grad_source, float *grad_weight, float *grad_bias, float *grad_gaps) {
    integer outputs = size + ACTIONS, cells = target_length * source_length;
    layer l = {width, size, outputs, source_length, gaps, bias, pack(transposed(floats(weight, outputs, width)), 1),
               pack(floats(weight, outputs, width), 1), prune, smoothing, grad_gaps, grad_weight, grad_bias};
    float *activations = allocate(cells * (2 * width + outputs), sizeof(float));
    double *reals = allocate(cells + 2 * target_length + 2 * source_length, sizeof(double));
    integer *integers = allocate(2 * source_length + target_length + 1, sizeof(integer));
    tape t = {
        .cells = allocate(cells, sizeof(cell)),
        .hidden = activations + cells * width,
        .probs = activations + 2 * cells * width,
        .grad_mixtures = allocate(target_length * (size + source_length), sizeof(float)),
        .pointer = reals,
        .grads = reals + source_length,
        .stop_sums = reals + 2 * source_length,
        .sums = reals + 2 * source_length + target_length,
        .arrivals = reals + 2 * source_length + 2 * target_length,
        .matches = integers,
        .target_gaps = integers + source_length,
        .first_cells = integers + 2 * source_length,
    };
    for (integer row = 0; row < rows; row++) {
        integer at_steps = row * target_length * width, at_source = row * source_length * width;
        pair p = {bounds[3 * row], bounds[3 * row + 1], bounds[3 * row + 2], source + row * source_length,
                  target + row * target_length, scores + row * cells, from_steps + at_steps, from_source + at_source,
                  grad_scores + row * cells, grad_steps + at_steps, grad_source + at_source};
        pair_loss(&l, &p, &t, activations, losses, losses + 1);
    }
    free(l.forwards);
    free(l.backwards);
    free(activations);
    free(reals);
    free(integers);
    free(t.cells);
    free(t.grad_mixtures);
}
#endif
