#include "service/federation/vertical/protocol.h"

#include <math.h>

int64_t payload_count(const Message *message, size_t item_bytes, int64_t least, int64_t most, Error *error) {
    int64_t count = (int64_t)(message->length / item_bytes);
    if (message->length % item_bytes == 0 && count >= least && count <= most) return count;
    message_refuse(error, "its %zu bytes are not from %lld to %lld items of %zu", message->length, (long long)least,
                   (long long)most, item_bytes);
    return -1;
}

bool payload_check_numbers(const double *numbers, int64_t count, Error *error) {
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(numbers[i]) < 1e100)) return message_refuse(error, "one of its numbers is out of range");
    return true;
}
