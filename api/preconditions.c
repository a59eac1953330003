#include "api/preconditions.h"

#include "engine/base/text.h"

#include <strings.h>

#define IF_MATCH "If-Match"
#define IF_NONE_MATCH "If-None-Match"

typedef struct {
    const char *header, *current;
    bool takes_weak_tags, is_matched;
} TagSearch;

/* A header may come on several lines, each with a list of tags. */
static enum MHD_Result search_line(void *context, enum MHD_ValueKind kind, const char *name, const char *tags) {
    (void)kind;
    TagSearch *search = context;
    if (strcasecmp(name, search->header) != 0) return MHD_YES;
    char wanted[sizeof(Id) + 2];
    snprintf(wanted, sizeof wanted, "\"%s\"", search->current ? search->current : "");
    for (const char *tag = tags; *(tag += strspn(tag, ", \t")); tag += strcspn(tag, ",")) {
        if (search->takes_weak_tags && text_starts_with(tag, "W/")) tag += strlen("W/");
        search->is_matched |= *tag == '*' || (search->current && text_starts_with(tag, wanted));
    }
    return MHD_YES;
}

static bool header_matches(const Request *request, const char *header, const char *current) {
    if (current && !*current) return false;
    TagSearch search = {header, current, .takes_weak_tags = text_equals(header, IF_NONE_MATCH)};
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, search_line, &search);
    return search.is_matched;
}

/* On a GET, If-None-Match only offers a cached copy, and the whole reply is always a right answer to that. */
static bool has_if_none_match(const Request *request) {
    return !text_equals(request->route->method, "GET") && request_header(request, IF_NONE_MATCH);
}

bool preconditions_are_given(const Request *request) {
    return request_header(request, IF_MATCH) || has_if_none_match(request);
}

bool preconditions_require(Request *request, const char *current) {
    const char *failed = NULL;
    if (has_if_none_match(request) && header_matches(request, IF_NONE_MATCH, current)) failed = IF_NONE_MATCH;
    if (request_header(request, IF_MATCH) && !header_matches(request, IF_MATCH, current)) failed = IF_MATCH;
    if (!failed) return true;
    Error *error = &request->error;
    if (!current)
        return error_set(error, ERROR_CONFLICT, "precondition_failed", "%s does not hold: only models have an ETag",
                         failed);
    if (!*current)
        return error_set(error, ERROR_CONFLICT, "precondition_failed", "%s does not hold: there is no such model",
                         failed);
    return error_set(error, ERROR_CONFLICT, "precondition_failed", "%s does not hold: the ETag is now \"%s\"", failed,
                     current);
}
