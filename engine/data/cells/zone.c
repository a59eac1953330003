#include "engine/data/cells/zone.h"

#include "engine/base/memory.h"

#include <math.h>

enum { LONGEST_ABBREVIATION = 5 };

static const struct {
    const char *name;
    double hours;
    bool is_guessed;
} ABBREVIATIONS[] = {
    {"EST", -5},  {"EDT", -4},  {"CST", -6, true}, {"CDT", -5},      {"MST", -7},        {"MDT", -6},  {"PST", -8},
    {"PDT", -7},  {"AKST", -9}, {"AKDT", -8},      {"HST", -10},     {"BRT", -3},        {"WET", 0},   {"WEST", 1},
    {"CET", 1},   {"CEST", 2},  {"MEZ", 1},        {"MESZ", 2},      {"EET", 2},         {"EEST", 3},  {"MSK", 3},
    {"WAT", 1},   {"SAST", 2},  {"EAT", 3},        {"BST", 1, true}, {"IST", 5.5, true}, {"HKT", 8},   {"SGT", 8},
    {"JST", 9},   {"KST", 9},   {"AWST", 8},       {"ACST", 9.5},    {"ACDT", 10.5},     {"AEST", 10}, {"AEDT", 11},
    {"NZST", 12}, {"NZDT", 13},
};

int zone_offset_at(const Zone *zone, double utc) {
    return zone->rules ? zone_rules_offset_at(zone->rules, (int64_t)floor(utc)) : zone->offset;
}

int zone_offset_at_local(const Zone *zone, double local) {
    return zone->rules ? zone_rules_offset_at_local(zone->rules, (int64_t)floor(local)) : zone->offset;
}

static bool looks_like_region(Span text) {
    return span_contains(text, SPAN("/")) && text.bytes[0] >= 'A' && text.bytes[0] <= 'Z' &&
           !span_contains(text, SPAN(" "));
}

static bool looks_like_name(Span text) {
    int64_t capitals = 0;
    while (capitals < text.length && text.bytes[capitals] >= 'A' && text.bytes[capitals] <= 'Z')
        capitals++;
    return (capitals == text.length && capitals > 1 && capitals <= LONGEST_ABBREVIATION) || looks_like_region(text);
}

static bool take_brackets(Span *text) {
    return span_take_brackets(text, '(', ')') || span_take_brackets(text, '[', ']');
}

static bool take_utc(Span *text) {
    Span start = span_first(*text, 3);
    int length = span_spells(start, "utc") || span_spells(start, "gmt") ? 3 : span_spells(span_first(start, 1), "z");
    if (length == 0 || (text->length > length && byte_is_letter(text->bytes[length]))) return false;
    *text = span_after(*text, length);
    return true;
}

/* -1 if there are none. */
static int take_two_digits(Span *text) {
    int number = -1;
    for (int i = 0; i < 2 && text->length > 0 && byte_is_digit(text->bytes[0]); i++, *text = span_after(*text, 1))
        number = (number < 0 ? 0 : number * 10) + (text->bytes[0] - '0');
    return number;
}

static bool take_offset(Span *text, int *offset) {
    Span rest = *text;
    int sign = span_take_prefix(&rest, SPAN("-")) ? -1 : 1;
    if (sign > 0 && !span_take_prefix(&rest, SPAN("+"))) return false;
    int hours = take_two_digits(&rest);
    span_take_prefix(&rest, SPAN(":"));
    int minutes = take_two_digits(&rest);
    if (hours < 0 || hours > 23 || minutes > 59) return false;
    *offset = sign * (hours * 60 + (minutes < 0 ? 0 : minutes)) * 60;
    *text = rest;
    return true;
}

bool zone_parse(Span text, Zone *zone) {
    *zone = (Zone){0};
    if (text.length == 0) return true;
    take_brackets(&text);
    bool is_utc = take_utc(&text), has_offset = take_offset(&text, &zone->offset);
    text = span_trim(text);
    if (is_utc || has_offset) return text.length == 0 || take_brackets(&text) || (has_offset && looks_like_name(text));
    for (size_t i = 0; i < COUNT_OF(ABBREVIATIONS); i++) {
        if (!span_equals(text, span_of(ABBREVIATIONS[i].name))) continue;
        *zone = (Zone){.offset = (int)(ABBREVIATIONS[i].hours * 3600), .is_guessed = ABBREVIATIONS[i].is_guessed};
        return true;
    }
    zone->rules = looks_like_region(text) ? zone_rules_find(text) : NULL;
    return zone->rules != NULL;
}
