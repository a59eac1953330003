#include "engine/spec/mistakes.h"

#include <stdarg.h>

Pointer pointer_to_member(const char *parent, const char *key) {
    Pointer pointer;
    snprintf(pointer.text, sizeof pointer.text, "%s/", parent);
    size_t length = strlen(pointer.text);
    for (; *key && length + 2 < sizeof pointer.text; key++) {
        pointer.text[length++] = *key == '/' ? '~' : *key;
        if (*key == '~' || *key == '/') pointer.text[length++] = *key == '~' ? '0' : '1';
    }
    pointer.text[length] = '\0';
    return pointer;
}

Pointer pointer_to_item(const char *parent, size_t index) {
    char key[24];
    snprintf(key, sizeof key, "%zu", index);
    return pointer_to_member(parent, key);
}

bool mistake_add(json_t *mistakes, const char *pointer, const char *format, ...) {
    if (mistakes_are_full(mistakes)) return false;
    char detail[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    json_array_append_new(
        mistakes, json_pack("{s:o, s:o}", "pointer", json_from_text(pointer), "detail", json_from_text(detail)));
    return false;
}

bool mistake_add_unknown(json_t *mistakes, const char *pointer, const char *kind, Suggestion suggestion) {
    if (suggestion.offered_length == 0)
        return mistake_add(mistakes, pointer, "there is no %s \"%.200s\"", kind, suggestion.word);
    return mistake_add(mistakes, pointer, "there is no %s \"%.200s\"; %s", kind, suggestion.word,
                       suggestion_advice(&suggestion).text);
}

bool mistakes_under(const json_t *mistakes, const char *pointer) {
    if (mistakes_are_full(mistakes)) return true; /* it may be among those that were dropped */
    for (size_t i = 0; i < json_array_size(mistakes); i++) {
        const char *at = json_text_at(json_array_get(mistakes, i), "pointer");
        if (text_is_under(at, pointer)) return true;
    }
    return false;
}

bool findings_blame(Findings findings, const char *pointer, const Error *error) {
    if (error->kind == ERROR_INVALID || error->kind == ERROR_TOO_LARGE)
        return mistake_add(findings.mistakes, pointer, "%s", error->detail);
    return error_set(findings.error, error->kind, error->code, "%s", error->detail);
}
