/* A block's threads, as fibers. They switch with the compiler's own setjmp, since swapcontext makes a system call. */
#include "tests/gpu/standin/standin.h"

#include <sys/mman.h>
#include <ucontext.h>

dim3 threadIdx, blockIdx, gridDim;

namespace standin {

enum { WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 64 << 10, GUARD_BYTES = 4096 };

enum class Place { AT_WARP, AT_BLOCK, DONE };

struct Fiber {
    void *jump[5];
    Place place;
};

static Fiber fibers[MOST_THREADS], scheduler;
static unsigned started_count;
static void (*kernel)(const void *);
static const void *kernel_arguments;
static uint64_t brought[WARP], exchanged[WARP];
static bool has_votes, had_votes, goes_backwards;

[[gnu::noinline, noreturn]] static void jump_to(Fiber &to) {
    __builtin_longjmp(to.jump, 1);
}

[[gnu::noinline]] static void switch_fibers(Fiber &from, Fiber &to) {
    if (!__builtin_setjmp(from.jump)) jump_to(to);
}

static void wait_at(Place place) {
    fibers[threadIdx.x].place = place;
    switch_fibers(fibers[threadIdx.x], scheduler);
}

static void live() {
    for (;;) {
        wait_at(Place::DONE);
        kernel(kernel_arguments);
    }
}

[[gnu::noinline]] static void start_fiber(unsigned number) {
    static ucontext_t context;
    char *stack = (char *)mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(stack != MAP_FAILED && mprotect(stack, GUARD_BYTES, PROT_NONE) == 0, "a fiber needs a stack");
    getcontext(&context);
    context.uc_stack = {stack, 0, STACK_BYTES};
    makecontext(&context, live, 0);
    threadIdx.x = number;
    if (!__builtin_setjmp(scheduler.jump)) setcontext(&context);
}

bool meet_block(bool vote) {
    has_votes |= vote;
    wait_at(Place::AT_BLOCK);
    return had_votes;
}

const uint64_t *meet_warp(unsigned mask, uint64_t bits) {
    require(mask == 0xFFFFFFFF, "the stand-in has only whole warps meet");
    brought[threadIdx.x % WARP] = bits;
    wait_at(Place::AT_WARP);
    return exchanged;
}

static unsigned in_turn(unsigned turn, unsigned count) {
    return goes_backwards ? count - 1 - turn : turn;
}

/* Returns how many of its lanes wait for the block. */
static unsigned run_warp(unsigned first) {
    for (;;) {
        unsigned at_warp = 0, at_block = 0;
        for (unsigned turn = 0; turn < WARP; turn++) {
            Fiber &fiber = fibers[threadIdx.x = first + in_turn(turn, WARP)];
            switch_fibers(scheduler, fiber);
            at_warp += fiber.place == Place::AT_WARP;
            at_block += fiber.place == Place::AT_BLOCK;
        }
        if (at_warp == 0) return at_block;
        require(at_warp == WARP, "all the lanes of a warp must reach a shuffle");
        memcpy(exchanged, brought, sizeof exchanged);
    }
}

static void run_block(unsigned threads) {
    for (;;) {
        unsigned waiting = 0;
        for (unsigned turn = 0; turn < threads / WARP; turn++)
            waiting += run_warp(WARP * in_turn(turn, threads / WARP));
        if (waiting == 0) return;
        require(waiting == threads, "all the threads of a block must reach a barrier");
        had_votes = has_votes;
        has_votes = false;
    }
}

void run_grid(dim3 grid, unsigned threads, void (*body)(const void *), const void *arguments) {
    require(threads > 0 && threads % WARP == 0 && threads <= MOST_THREADS, "a block is 1 to 32 whole warps");
    while (started_count < threads)
        start_fiber(started_count++);
    kernel = body;
    kernel_arguments = arguments;
    gridDim = grid;
    goes_backwards = !goes_backwards;
    for (unsigned turn = 0, blocks = grid.x * grid.y; turn < blocks; turn++) {
        blockIdx = dim3(in_turn(turn, blocks) % grid.x, in_turn(turn, blocks) / grid.x);
        run_block(threads);
    }
}

} // namespace standin

/* The blocks before this one have ended, and those after it do not start until it has. */
void __nanosleep(unsigned) {
    standin::require(false, "a block may wait only for blocks that have started");
}
