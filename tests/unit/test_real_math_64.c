#define REAL_BITS 64
#include "tests/unit/real_math_checks.h"

int main(void) {
    return check_real_math();
}
