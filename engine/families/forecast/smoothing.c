/* The family of exponential smoothing, which is fitted to each series when it is forecast. */
#include "engine/families/smoothing/smoothing.h"

#include "engine/families/forecast/forecaster.h"

static void forecast(const ForecasterWeights *weights, const History *history, double *values) {
    (void)weights;
    const SequenceSpec *sequence = &history->panel->design->target->sequence;
    int seasons[MOST_SEASONS];
    for (int64_t i = 0; i < sequence->seasons.count; i++)
        seasons[i] = (int)sequence->seasons.items[i];
    SmoothingInput input = {history->values, history->count, seasons, (int)sequence->seasons.count};
    smoothing_forecast(&input, (int)sequence->horizon, values);
}

const Family SMOOTHING_FAMILY = {
    {"smoothing", (const Field[]){{0}}, "Forecasts each series by automatic exponential smoothing.", sizeof(ModelSpec)},
    FORECASTER_FUNCTIONS,
    .traits = &(const ForecastMethod){forecast},
};
