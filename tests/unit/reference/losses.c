#include "tests/unit/reference/reference.h"

typedef struct {
    double value, slope;
} Term;

static Term binary_term(double z, bool is_positive) {
    return (Term){-log(logistic(is_positive ? z : -z)), logistic(z) - is_positive};
}

/* One output against one target. */
static Term plain_term(const Operands *operands, double z, double y) {
    double miss = z - y, sign = miss < 0 ? -1 : 1;
    switch (operands->op->attributes.loss) {
    case LOSS_ABSOLUTE: note_kink(operands, miss); return (Term){fabs(miss), sign};
    case LOSS_QUANTILE: {
        double slope = (miss > 0) - operands->op->attributes.quantile;
        note_kink(operands, miss);
        return (Term){slope * miss, slope};
    }
    case LOSS_HUBER:
        note_kink(operands, fabs(miss) - 1);
        return fabs(miss) <= 1 ? (Term){miss * miss / 2, miss} : (Term){fabs(miss) - 0.5, sign};
    case LOSS_POISSON: return (Term){exp(z) - y * z, exp(z) - y};
    case LOSS_LOGISTIC: return binary_term(z, y == 1);
    default: return (Term){miss * miss / 2, miss};
    }
}

/* What one output adds to its row's loss, and the slope of that row's loss by it. */
static Term output_term(const Operands *operands, int64_t row, int64_t column, int64_t width) {
    const double *z = operands->inputs[0] + row * width, *targets = operands->inputs[1];
    LossKind loss = operands->op->attributes.loss;
    if (loss == LOSS_ONE_VS_REST) return binary_term(z[column], targets[row] == (double)column);
    if (loss == LOSS_SOFTMAX) {
        bool is_true = targets[row] == (double)column;
        double log_probability = z[column] - log_sum_exp(z, width);
        return (Term){is_true ? -log_probability : 0, exp(log_probability) - is_true};
    }
    Term term = plain_term(operands, z[column], targets[row * width + column]);
    return (Term){term.value / (double)width, term.slope / (double)width};
}

/* The weighted loss or, given a direction, its slope along that. */
static void add_loss(const Operands *operands, const double *direction) {
    const double *weights = operands->inputs[2];
    int64_t width = shape_count(operands->op->inputs[0]->shape);
    for (int64_t row = 0; row < operands->evaluation->rows; row++) {
        double share = operands->evaluation->loss_scale * (weights ? weights[row] : 1), sum = 0;
        for (int64_t column = 0; column < width; column++) {
            Term term = output_term(operands, row, column, width);
            sum += direction ? term.slope * direction[row * width + column] : term.value;
        }
        operands->evaluation->loss += share * sum;
    }
}

void reference_loss(const Operands *operands) {
    add_loss(operands, NULL);
}

/* The op itself gives no loss. Its gradient, the Hessian times u, is that of the loss's slope along u. */
void reference_loss_curvature(const Operands *operands) {
    add_loss(operands, operands->inputs[3]);
}
