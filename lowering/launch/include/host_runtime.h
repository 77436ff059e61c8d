// Runs one launch on the host. Each thread of a block is a fiber, which runs until it must wait.
//
// The command line starts with the kernel's number. Given nothing else, the program prints the
// table of that kernel's parameters. Otherwise the numbers that `configure` reads follow, and then
// "OFFSET:PATH" for each array and the bytes of each scalar in hex. The caller has checked them all.

#include "host_kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

namespace es_host {
bool has_fibers, end_blocks_only;
size_t fence_size, shared_bytes;

// Returns the words that remain, which are the kernel's arguments.
char** configure(char** words) {
    words += 2;
    const auto next = [&] { return unsigned(atoll(*words++)); };
    has_fibers = next();
    end_blocks_only = next();
    fence_size = next() ? 1 << 30 : 0;
    shared_bytes = next();
    gridDim = {next(), next(), next()};
    blockDim = {next(), next(), next()};
    return words;
}

void say_where() {
    fprintf(stderr, "in block (%u, %u, %u), thread (%u, %u, %u)\n", blockIdx.x, blockIdx.y,
            blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z);
}

[[noreturn]] void fail(const char* cause) {
    fprintf(stderr, "%s\n", cause);
    say_where();
    _exit(1);
}

// This is for our own failures. It names no thread, which is how the caller tells them apart.
[[noreturn]] void give_up(const char* cause, int error = 0) {
    fprintf(stderr, error ? "%s: %s\n" : "%s\n", cause, strerror(error));
    _exit(2);
}

uint3 position(unsigned long long number, dim3 shape) {
    return {unsigned(number % shape.x), unsigned(number / shape.x % shape.y),
            unsigned(number / shape.x / shape.y)};
}

// A thread may have 512 KiB of local arrays. Only the pages that it touches take memory.
constexpr size_t stack_size = 640 << 10;
enum Waiting { for_nothing, for_warp, for_block };
struct Fiber {
    ucontext_t context;
    Waiting waiting;
    unsigned lanes;
} fibers[1024];
ucontext_t scheduler;
void (*run_thread)();

void wait(Waiting what, unsigned lanes) {
    if (!has_fibers) give_up("a barrier is hidden from the launcher by a macro or a header");
    Fiber& own = fibers[thread_number];
    own.waiting = what, own.lanes = lanes;
    swapcontext(&own.context, &scheduler);
}
void wait_for_block() { wait(for_block, 0); }
void wait_for_warp(unsigned lanes) { wait(for_warp, lanes); }

// Lets go of the threads whose barrier is complete. A thread that has returned counts as arrived.
bool release(unsigned count) {
    bool released = false, all_at_block = true;
    for (unsigned t = 0; t < count; ++t) {
        if (finished[t] || fibers[t].waiting == for_block) continue;
        all_at_block = false;
        const unsigned first = t & ~31u, lanes = fibers[t].lanes;
        bool complete = fibers[t].waiting == for_warp;
        for (unsigned i = 0; i < 32 && complete; ++i)
            complete = !(lanes >> i & 1) || finished[first + i] || fibers[first + i].waiting == for_warp;
        for (unsigned i = 0; i < 32 && complete; ++i)
            if (lanes >> i & 1) fibers[first + i].waiting = for_nothing;
        released |= complete;
    }
    for (unsigned t = 0; t < count && all_at_block; ++t) fibers[t].waiting = for_nothing;
    return released || all_at_block;
}

void run_fibers(unsigned count) {
    static char* stacks = static_cast<char*>(malloc(count * stack_size));
    if (!stacks) give_up("there is no memory for the threads' stacks");
    for (unsigned t = 0; t < 1024; ++t) finished[t] = t >= count;
    for (unsigned t = 0; t < count; ++t) {
        ucontext_t& context = fibers[t].context;
        getcontext(&context);
        context.uc_stack.ss_sp = stacks + t * stack_size, context.uc_stack.ss_size = stack_size;
        context.uc_link = &scheduler;
        makecontext(&context, [] { run_thread(), finished[thread_number] = true; }, 0);
        fibers[t].waiting = for_nothing;
    }
    for (unsigned left = count; left;) {
        for (unsigned t = 0; t < count; ++t) {
            if (finished[t] || fibers[t].waiting) continue;
            thread_number = t, threadIdx = position(t, blockDim);
            swapcontext(&scheduler, &fibers[t].context);
            left -= finished[t];
        }
        if (left && !release(count)) fail("the threads wait for each other at different barriers");
    }
}

// The file is whole pages that hold the array, and is mapped between two forbidden stretches.
void* mapped(const char* word) {
    static struct { const char* word; void* address; } known[4096];
    auto* entry = known;
    for (; entry->word; ++entry)
        if (!strcmp(entry->word, word)) return entry->address;
    char* path;
    const size_t padding = strtoull(word, &path, 10);
    const int file = open(path + 1, O_RDWR);
    if (file < 0) give_up("an array's file cannot be opened", errno);
    const size_t size = lseek(file, 0, SEEK_END);
    void* fenced = mmap(nullptr, size + 2 * fence_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (fenced == MAP_FAILED)
        give_up("an array cannot be mapped into memory between its fences of 1 GiB", errno);
    char* start = static_cast<char*>(fenced) + fence_size;
    if (mmap(start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED)
        give_up("an array's file cannot be mapped into memory", errno);
    close(file);
    *entry = {word, start + padding};
    return entry->address;
}

void on_signal(int number, siginfo_t* info, void*) {
    if (info->si_code <= 0 && info->si_pid != getpid()) give_up("another process sent a signal");
    if (number == SIGBUS && info->si_code == BUS_ADRERR)
        give_up("a page of an array's file cannot be had; the disk may be full");
    fail(number == SIGSEGV || number == SIGBUS ? "an access outside the arrays or the stack"
                                               : strsignal(number));
}

void catch_signals() {
    // The parent may have no limit on its stack, and endless recursion would then fill the memory.
    if (rlimit limit; !getrlimit(RLIMIT_STACK, &limit) && limit.rlim_cur > 64 << 20)
        limit.rlim_cur = 64 << 20, setrlimit(RLIMIT_STACK, &limit);
    // The handler needs a stack of its own for when the kernel has used up the thread's.
    static char spare[1 << 16];
    const stack_t stack = {spare, 0, sizeof spare};
    struct sigaction action = {};
    action.sa_sigaction = on_signal, action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaltstack(&stack, nullptr);
    for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT})
        sigaction(number, &action, nullptr);
}

int run_grid(void (*thread)()) {
    run_thread = thread;
    char* const unasked = dynamic_shared + shared_bytes;
    const size_t spare = sizeof dynamic_shared - shared_bytes;
    memset(unasked, 0xa5, spare);
    catch_signals();
    const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
    const auto blocks = 1ull * gridDim.x * gridDim.y * gridDim.z;
    for (auto block = 0ull; block < blocks; ++block) {
        if (end_blocks_only && block == 2 && blocks > 4) block = blocks - 2;
        blockIdx = position(block, gridDim);
        if (has_fibers) run_fibers(threads);
        for (thread_number = 0; thread_number < threads && !has_fibers; ++thread_number)
            threadIdx = position(thread_number, blockDim), run_thread();
    }
    if (unasked[0] != '\xa5' || memcmp(unasked, unasked + 1, spare - 1)) {
        fputs("a write to dynamic shared memory beyond shared_bytes\nin some block\n", stderr);
        return 1;
    }
    return 0;
}
}  // namespace es_host

// UBSan calls this before it reports. Until the kernel is set up, the fault is the launcher's.
extern "C" void __ubsan_on_report() {
    if (es_host::run_thread) es_host::say_where();
}
