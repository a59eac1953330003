#define REAL_BITS 32
#include "tests/unit/real_math_checks.h"

int main(void) {
    return check_real_math();
}
