#include "engine/data/arrow/numbers.h"

#include <algorithm>
#include <arrow/array.h>
#include <arrow/util/float16.h>
#include <bit>
#include <charconv>
#include <cmath>

using arrow::Type;

namespace {

/* The powers of ten that a double holds exactly. */
constexpr double POWERS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                             1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
constexpr double FIRST_DATE = -62135596800, END_OF_DATES = 253402300800; /* the years 1 and 10000 */

double parse(std::string_view text) {
    double value = NAN;
    std::from_chars(text.begin(), text.end(), value);
    return value;
}

/* The float 0.1 is the double 0.1, and not 0.10000000149: it stands for the shortest decimal that reads back to it. */
double widen(float value) {
    double size = std::fabs(value);
    if (size == 0 || !std::isfinite(size)) return value;
    /* Trying one decimal place after another is several times as fast as printing, where the products are exact. */
    if (size >= 0x1p-13 && size < 0x1p24) {
        int exponent = int(std::bit_cast<uint64_t>(size) >> 52) - 1023;
        for (int places = std::max((22 - exponent) * 3 / 10 - 1, 0); places <= 12; places++) {
            double decimal = (size * POWERS[places] + 0x1p52 - 0x1p52) / POWERS[places];
            if (float(decimal) == float(size)) return std::copysign(decimal, value);
        }
    }
    char text[32];
    return parse({text, std::to_chars(text, std::end(text), value, std::chars_format::scientific).ptr});
}

double widen_half(uint16_t bits) {
    return arrow::util::Float16::FromBits(bits).ToDouble();
}

double within_calendar(double seconds) {
    return seconds >= FIRST_DATE && seconds < END_OF_DATES ? seconds : std::copysign(INFINITY, seconds);
}

/* Nanoseconds since 1970 have more digits than a double, so their whole seconds are split off first. */
template <int64_t TICKS> double to_seconds(int64_t ticks) {
    if (std::fabs(double(ticks)) < 0x1p53) return double(ticks) / TICKS;
    return double(ticks / TICKS) + double(ticks % TICKS) / TICKS;
}

struct Run {
    const arrow::Array &array;
    int64_t first, count;
    double *doubles;

    template <typename Value, typename Convert> void each(Convert convert) const {
        const Value *values = array.data()->GetValues<Value>(1) + first;
        for (int64_t i = 0; i < count; i++)
            doubles[i] = convert(values[i]);
    }

    template <typename Value> void plain() const {
        each<Value>([](Value value) { return double(value); });
    }

    template <typename Value, typename TimeType> void seconds() const {
        switch (static_cast<const TimeType &>(*array.type()).unit()) {
        case arrow::TimeUnit::SECOND: return plain<Value>();
        case arrow::TimeUnit::MILLI: return each<Value>(to_seconds<1000>);
        case arrow::TimeUnit::MICRO: return each<Value>(to_seconds<1000'000>);
        case arrow::TimeUnit::NANO: return each<Value>(to_seconds<1000'000'000>);
        }
    }
};

/* NaN unless it is below 2^53 in size. */
double unscaled_decimal(const uint8_t *bytes, int width) {
    int64_t words[4];
    memset(words, int8_t(bytes[width - 1]) < 0 ? 0xFF : 0, sizeof words);
    memcpy(words, bytes, width);
    int64_t sign = words[0] >> 53;
    return (sign == 0 || sign == -1) && words[1] == sign && words[2] == sign && words[3] == sign ? words[0] : NAN;
}

/* Arrow's own conversion is not correctly rounded. */
void convert_decimals(const Run &run) {
    const auto &array = static_cast<const arrow::FixedSizeBinaryArray &>(run.array);
    int scale = static_cast<const arrow::DecimalType &>(*array.type()).scale();
    double divisor = scale >= 0 && scale < std::ssize(POWERS) ? POWERS[scale] : NAN;
    for (int64_t i = 0; i < run.count; i++) {
        double quotient = unscaled_decimal(array.GetValue(run.first + i), array.byte_width()) / divisor;
        run.doubles[i] = std::isnan(quotient) ? parse(to_digits(array, run.first + i)) : quotient;
    }
}

void convert(const Run &run) {
    switch (run.array.type_id()) {
    case Type::INT8: return run.plain<int8_t>();
    case Type::INT16: return run.plain<int16_t>();
    case Type::INT32: return run.plain<int32_t>();
    case Type::INT64: return run.plain<int64_t>();
    case Type::UINT8: return run.plain<uint8_t>();
    case Type::UINT16: return run.plain<uint16_t>();
    case Type::UINT32: return run.plain<uint32_t>();
    case Type::UINT64: return run.plain<uint64_t>();
    case Type::DOUBLE: return run.plain<double>();
    case Type::FLOAT: return run.each<float>(widen);
    case Type::HALF_FLOAT: return run.each<uint16_t>(widen_half);
    case Type::DATE32: return run.each<int32_t>([](int32_t days) { return days * 86400.0; });
    case Type::DATE64: return run.each<int64_t>(to_seconds<1000>);
    case Type::TIMESTAMP: return run.seconds<int64_t, arrow::TimestampType>();
    case Type::DURATION: return run.seconds<int64_t, arrow::DurationType>();
    case Type::TIME32: return run.seconds<int32_t, arrow::TimeType>();
    case Type::TIME64: return run.seconds<int64_t, arrow::TimeType>();
    case Type::NA: std::fill_n(run.doubles, run.count, NAN); return;
    case Type::BOOL:
        for (int64_t i = 0; i < run.count; i++)
            run.doubles[i] = static_cast<const arrow::BooleanArray &>(run.array).Value(run.first + i);
        return;
    default:
        if (!arrow::is_decimal(run.array.type_id())) throw std::runtime_error("a column changes its type");
        return convert_decimals(run);
    }
}

} // namespace

bool is_number(const arrow::DataType &type) {
    return arrow::is_numeric(type.id()) || arrow::is_decimal(type.id()) || type.id() == Type::BOOL;
}

bool is_date(const arrow::DataType &type) {
    return type.id() == Type::DATE32 || type.id() == Type::DATE64 || type.id() == Type::TIMESTAMP;
}

void to_doubles(const arrow::Array &array, int64_t first, int64_t count, double *doubles) {
    convert({array, first, count, doubles});
    if (is_date(*array.type())) std::transform(doubles, doubles + count, doubles, within_calendar);
    if (!array.null_bitmap_data()) return;
    for (int64_t i = 0; i < count; i++)
        if (array.IsNull(first + i)) doubles[i] = NAN;
}

std::string to_digits(const arrow::Array &array, int64_t index) {
    switch (array.type_id()) {
    case Type::INT64: return std::to_string(static_cast<const arrow::Int64Array &>(array).Value(index));
    case Type::UINT64: return std::to_string(static_cast<const arrow::UInt64Array &>(array).Value(index));
    case Type::DECIMAL32: return static_cast<const arrow::Decimal32Array &>(array).FormatValue(index);
    case Type::DECIMAL64: return static_cast<const arrow::Decimal64Array &>(array).FormatValue(index);
    case Type::DECIMAL128: return static_cast<const arrow::Decimal128Array &>(array).FormatValue(index);
    default: return static_cast<const arrow::Decimal256Array &>(array).FormatValue(index);
    }
}
