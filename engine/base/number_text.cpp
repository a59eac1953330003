/* The conversions between floats and text that text.h declares. */
extern "C" {
#include "engine/base/text.h"
}

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <limits>

#include <fast_float/fast_float.h>

/* Whether printf's %g, given just enough digits, would write this with no exponent. */
template <typename Real> static bool is_written_in_full(const char *scientific) {
    const char *e = strchr(scientific, 'e');
    if (!e) return false; /* inf or nan */
    long exponent = strtol(e + 1, nullptr, 10);
    const char *point = strchr(scientific, '.');
    long digits = point ? e - point : 1;
    return exponent >= -4 && (exponent < std::numeric_limits<Real>::digits10 || exponent < digits);
}

template <typename Real> static NumberText shortest_text(Real value) {
    NumberText number;
    auto print = [&](std::chars_format format) {
        *std::to_chars(number.text, number.text + sizeof number.text - 1, value, format).ptr = '\0';
    };
    bool is_ordinary = std::fabs(value) >= 1e-3 && std::fabs(value) < 1e6;
    if (!is_ordinary) print(std::chars_format::scientific);
    if (is_ordinary || is_written_in_full<Real>(number.text)) print(std::chars_format::fixed);
    return number;
}

NumberText text_from_double(double value) {
    return shortest_text(value);
}

NumberText text_from_float(float value) {
    return shortest_text(value);
}

double text_to_double(const char *text, size_t length, char decimal_mark) {
    double value = NAN;
    fast_float::from_chars_advanced(text, text + length, value,
                                    fast_float::parse_options(fast_float::chars_format::general, decimal_mark));
    return value;
}
