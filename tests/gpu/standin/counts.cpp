/* Counts the memory that a kernel really touches: every page is closed before the launch, and opened by its fault. */
#include "tests/gpu/standin/standin.h"

#pragma GCC visibility push(default)
extern "C" {
#include "tests/gpu/standin/counts.h"
}
#pragma GCC visibility pop

#include <algorithm>
#include <csignal>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

namespace {

enum Use : uint8_t { READ = 1, WRITTEN = 2 };

/* The whole pages of an allocation, with their uses in this launch and in this pass of it. */
struct Region {
    char *first;
    std::vector<uint8_t> in_launch, in_pass;
};

const size_t PAGE = (size_t)sysconf(_SC_PAGESIZE);
bool is_counting, is_counting_bytes, is_in_second_pass;
StandinCounts counts;
std::vector<Region> regions;

/* Where the processor does not tell, a page's first fault is taken for a read. */
bool is_write([[maybe_unused]] const ucontext_t *context, [[maybe_unused]] uint8_t uses) {
#ifdef __x86_64__
    return context->uc_mcontext.gregs[REG_ERR] & 2;
#else
    return uses & READ;
#endif
}

void note_fault(int, siginfo_t *fault, void *context) {
    for (Region &region : regions) {
        size_t page = (size_t)((char *)fault->si_addr - region.first) / PAGE;
        if (page >= region.in_pass.size()) continue;
        Use use = is_write((ucontext_t *)context, region.in_pass[page]) ? WRITTEN : READ;
        (region.in_launch[page] & use ? counts.second_pass_bytes : counts.bytes) += (int64_t)PAGE;
        region.in_launch[page] |= use;
        region.in_pass[page] |= use;
        mprotect(region.first + page * PAGE, PAGE, use == WRITTEN ? PROT_READ | PROT_WRITE : PROT_READ);
        return;
    }
    standin::require(false, "a kernel must keep to the GPU's memory");
}

void protect_regions(int access) {
    for (Region &region : regions) {
        standin::require(mprotect(region.first, region.in_pass.size() * PAGE, access) == 0, "pages must close");
        std::fill(region.in_pass.begin(), region.in_pass.end(), 0);
    }
}

} // namespace

void standin::count_kernel(const std::map<const char *, size_t> &allocations, const std::function<void()> &kernel) {
    if (!is_counting) return kernel();
    counts.launches++;
    if (!is_counting_bytes) return;
    for (auto [memory, bytes] : allocations) {
        uintptr_t first = ((uintptr_t)memory + PAGE - 1) / PAGE, end = ((uintptr_t)memory + bytes) / PAGE;
        if (end <= first) continue;
        std::vector<uint8_t> unused(end - first);
        regions.push_back({(char *)(first * PAGE), unused, unused});
    }
    struct sigaction ours = {}, before;
    ours.sa_sigaction = note_fault;
    ours.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &ours, &before);
    is_in_second_pass = false;
    protect_regions(PROT_NONE);
    kernel();
    protect_regions(PROT_READ | PROT_WRITE);
    sigaction(SIGSEGV, &before, nullptr);
    regions.clear();
}

void standin::count_call(const std::function<void()> &call) {
    if (!is_counting) return call();
    counts.launches++;
}

void __threadfence_block() {
    if (is_counting && !is_in_second_pass) protect_regions(PROT_NONE);
    is_in_second_pass = true;
}

void standin_start_counting(bool counts_bytes) {
    is_counting_bytes = counts_bytes;
    counts = {};
    is_counting = true;
}

StandinCounts standin_stop_counting() {
    is_counting = false;
    return counts;
}
