/* Attention, and the small ops that go with it.
 *
 * A head's queries are taken a block at a time, and only that block's scores are ever held, so the memory is linear in
 * the length. The gradient works the scores out again, as FlashAttention's does (Dao et al., 2022). */
#include "engine/devices/cpu/kernels/product.h"

#include "engine/graph/transformer_ops.h"

enum { BLOCK_QUERIES = 48 };

typedef struct {
    int64_t queries, keys, size; /* the last is a head's share of the width */
    int64_t width, stride;       /* of a row of the operands, and of the scores */
    real scale;
    bool is_causal, may_round;
    real *penalties; /* by key: 0, or −∞ if it is masked */
    real *scores;    /* [block, stride] */
} Head;

static Head open_head(Call *call) {
    const Value *q = call->op->inputs[0], *k = call->op->inputs[1];
    Attention attention = call->op->attributes.attention;
    Head head = {q->shape.sizes[0], k->shape.sizes[0], width_of(q) / attention.heads, width_of(q)};
    head.stride = size_round_up(head.keys, VECTOR_WIDTH);
    head.scale = 1 / real_sqrt((real)head.size);
    head.is_causal = attention.is_causal;
    head.may_round = call->op->attributes.may_round;
    head.penalties = take_scratch(call, head.stride, sizeof(real));
    head.scores = take_scratch(call, BLOCK_QUERIES * head.stride, sizeof(real));
    return head;
}

static void read_mask(const Head *head, const real *mask, int64_t tensor) {
    for (int64_t key = 0; key < head->keys; key++)
        head->penalties[key] = mask && mask[tensor * head->keys + key] == 0 ? -INFINITY : 0;
}

/* Room for a head's keys or values, packed as they are or transposed. */
static real *take_room(Call *call, const Head *head) {
    return take_scratch(call, packed_count(head->stride, head->size), sizeof(real));
}

static Packed pack_plain(const Head *head, const real *rows, real *room) {
    return product_pack((Matrix){rows, head->width, 1, head->may_round}, head->keys, head->size, room);
}

static Packed pack_turned(const Head *head, const real *rows, real *room) {
    return product_pack((Matrix){rows, 1, head->width, head->may_round}, head->size, head->keys, room);
}

/* scores = rows·turned + bias */
static void compare(const Head *head, const real *rows, int64_t count, Packed turned, const real *bias, real *scores) {
    Product product = product_of((Matrix){rows, head->width, 1}, count, head->size, head->keys, scores);
    product.c_row_stride = head->stride;
    product.epilogue.bias = bias;
    product_run_packed(&product, turned);
}

/* rows = scores·packed */
static void mix(const Head *head, const real *scores, int64_t count, Packed packed, real *rows) {
    Product product = product_of((Matrix){scores, head->stride, 1}, count, head->keys, head->size, rows);
    product.c_row_stride = head->width;
    product_run_packed(&product, packed);
}

/* sums += scoresᵀ·rows, one for each key */
static void gather_by_key(const Head *head, const real *scores, int64_t count, const real *rows, bool adds,
                          real *sums) {
    Product product = product_of((Matrix){scores, 1, head->stride}, head->keys, count, head->size, sums);
    product.c_row_stride = head->width;
    product.adds = adds;
    product_run(&product, (Matrix){rows, head->width, 1, head->may_round});
}

static void softmax_scores(const Head *head, real *scores, int64_t query) {
    int64_t stride = head->stride;
    for (int64_t key = head->is_causal ? size_min(query + 1, head->keys) : head->keys; key < stride; key++)
        scores[key] = -INFINITY;
    Vector tops = vector_load(scores);
    for (int64_t key = VECTOR_WIDTH; key < stride; key += VECTOR_WIDTH)
        tops = vector_max(tops, vector_load(scores + key));
    real top = tops[0], sum = 0, scale = head->scale;
    for (int i = 1; i < VECTOR_WIDTH; i++)
        top = tops[i] > top ? tops[i] : top;
#pragma omp simd reduction(+ : sum)
    for (int64_t key = 0; key < stride; key++) {
        real power = real_exp(scale * (scores[key] - top));
        sum += scores[key] = scores[key] == -INFINITY ? 0 : power;
    }
    real share = sum == 0 ? 0 : 1 / sum;
    for (int64_t key = 0; key < stride; key += VECTOR_WIDTH)
        vector_store(scores + key, share * vector_load(scores + key));
}

/* Leaves in the scores how much each query of a block attends to each key. */
static void weigh_keys(const Head *head, const real *q, int64_t first, int64_t count, Packed turned_keys) {
    compare(head, q + first * head->width, count, turned_keys, head->penalties, head->scores);
    for (int64_t i = 0; i < count; i++)
        softmax_scores(head, head->scores + i * head->stride, first + i);
}

KERNEL(attention) {
    Head head = open_head(call);
    real *key_room = take_room(call, &head), *value_room = take_room(call, &head);
    if (is_sizing(call)) return;
    const real *q = call->inputs[0], *k = call->inputs[1], *v = call->inputs[2];
    real *y = call->outputs[0];
    for (int64_t tensor = 0; tensor < tensors_of(call, call->op->inputs[0]); tensor++) {
        read_mask(&head, call->inputs[3], tensor);
        for (int64_t column = 0; column < head.width; column += head.size) {
            int64_t query = tensor * head.queries * head.width + column, key = tensor * head.keys * head.width + column;
            Packed keys = pack_turned(&head, k + key, key_room), values = pack_plain(&head, v + key, value_room);
            for (int64_t first = 0; first < head.queries; first += BLOCK_QUERIES) {
                int64_t count = size_min(BLOCK_QUERIES, head.queries - first);
                weigh_keys(&head, q + query, first, count, keys);
                mix(&head, head.scores, count, values, y + query + first * head.width);
            }
        }
    }
}

/* From the gradient of the softmax's results to that of the products before it, in place. */
static void softmax_backward(const Head *head, int64_t count, real *slopes) {
    int64_t keys = head->keys;
    for (const real *weights = head->scores; count > 0; count--, weights += head->stride, slopes += head->stride) {
        real mean = 0, scale = head->scale;
#pragma omp simd reduction(+ : mean)
        for (int64_t key = 0; key < keys; key++)
            mean += weights[key] * slopes[key];
        VECTORISE
        for (int64_t key = 0; key < keys; key++)
            slopes[key] = scale * weights[key] * (slopes[key] - mean);
    }
}

KERNEL(attention_grad) {
    Head head = open_head(call);
    real *rooms[] = {take_room(call, &head), take_room(call, &head), take_room(call, &head)};
    real *slopes = take_scratch(call, BLOCK_QUERIES * head.stride, sizeof(real));
    if (is_sizing(call)) return;
    const real *q = call->inputs[0], *k = call->inputs[1], *v = call->inputs[2], *dy = call->inputs[4];
    real *dq = call->outputs[0], *dk = call->outputs[1], *dv = call->outputs[2];
    for (int64_t tensor = 0; tensor < tensors_of(call, call->op->inputs[0]); tensor++) {
        read_mask(&head, call->inputs[3], tensor);
        for (int64_t column = 0; column < head.width; column += head.size) {
            int64_t query = tensor * head.queries * head.width + column, key = tensor * head.keys * head.width + column;
            Packed keys = pack_plain(&head, k + key, rooms[0]);
            Packed turned_keys = pack_turned(&head, k + key, rooms[1]);
            Packed turned_values = pack_turned(&head, v + key, rooms[2]);
            for (int64_t first = 0; first < head.queries; first += BLOCK_QUERIES) {
                int64_t count = size_min(BLOCK_QUERIES, head.queries - first), at = query + first * head.width;
                weigh_keys(&head, q + query, first, count, turned_keys);
                gather_by_key(&head, head.scores, count, dy + at, first > 0, dv + key);
                compare(&head, dy + at, count, turned_values, NULL, slopes);
                softmax_backward(&head, count, slopes);
                mix(&head, slopes, count, keys, dq + at);
                gather_by_key(&head, slopes, count, q + at, first > 0, dk + key);
            }
        }
    }
}

KERNEL(repeat) {
    int64_t period = count_of(call, call->op->inputs[0]), size = shape_count(call->op->outputs[0]->shape);
    real *y = call->outputs[0];
    for (int64_t tensors = tensors_of(call, call->op->outputs[0]); tensors > 0; tensors--, y += size)
        for (int64_t at = 0; at < size; at += period)
            copy_reals(y + at, call->inputs[0], size_min(period, size - at));
}

KERNEL(repeat_grad) {
    int64_t period = count_of(call, call->op->outputs[0]), size = shape_count(call->op->inputs[0]->shape);
    const real *dy = call->inputs[0];
    real *dx = begin_sum(call, 0);
    for (int64_t tensors = tensors_of(call, call->op->inputs[0]); tensors > 0; tensors--, dy += size)
        for (int64_t at = 0; at < size; at += period)
            add_scaled(dx, dy + at, 1, size_min(period, size - at));
}

static real dot(const real *a, const real *b, int64_t count) {
    real sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

KERNEL(unit_norm) {
    const real *x = call->inputs[0];
    real *y = call->outputs[0];
    int64_t width = width_of(call->op->inputs[0]);
    for (int64_t rows = height_of(call, call->op->inputs[0]); rows > 0; rows--, x += width, y += width) {
        real length = real_clamp(real_sqrt(dot(x, x, width)), REAL(UNIT_NORM_FLOOR), INFINITY);
        for (int64_t i = 0; i < width; i++)
            y[i] = x[i] / length;
    }
}

KERNEL(unit_norm_grad) {
    const real *dy = call->inputs[0], *x = call->inputs[1];
    real *dx = call->outputs[0];
    int64_t width = width_of(call->op->inputs[0]);
    for (int64_t rows = height_of(call, call->op->inputs[0]); rows > 0; rows--, x += width, dy += width, dx += width) {
        real length = real_clamp(real_sqrt(dot(x, x, width)), REAL(UNIT_NORM_FLOOR), INFINITY);
        real along = dot(x, dy, width) / length / length;
        for (int64_t i = 0; i < width; i++)
            dx[i] = (dy[i] - along * x[i]) / length;
    }
}
