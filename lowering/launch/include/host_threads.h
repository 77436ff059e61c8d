// Runs the threads of a block on the host. Each is a fiber, which runs until it must wait.

#include "host_kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

namespace es_host {
bool has_fibers;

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

void run_block(unsigned long long number) {
    const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
    blockIdx = position(number, gridDim);
    if (has_fibers) return run_fibers(threads);
    for (thread_number = 0; thread_number < threads; ++thread_number)
        threadIdx = position(thread_number, blockDim), run_thread();
}

void catch_signals(void (*on_signal)(int, siginfo_t*, void*)) {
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
}  // namespace es_host

// UBSan calls this before it reports. Until the kernel is set up, the fault is the launcher's.
extern "C" void __ubsan_on_report() {
    if (es_host::run_thread) es_host::say_where();
}
