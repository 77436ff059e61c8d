// Runs one launch on the host. Each thread of a block is a fiber, which runs until it must wait.
//
// The command line: fibers or not, only the end blocks or not, the grid, the block, then for each
// argument "array:PADDING:PATH", "int:N" or "float:HEX". A NumPy scalar adds ":" and its bytes.

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <initializer_list>
#include <type_traits>
#include <utility>

namespace es_host {
inline void say_where() {
    fprintf(stderr, "in block (%u, %u, %u), thread (%u, %u, %u)\n", blockIdx.x, blockIdx.y,
            blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z);
}

[[noreturn]] inline void fail(const char* cause) {
    fprintf(stderr, "%s\n", cause);
    say_where();
    _exit(1);
}

[[noreturn]] inline void refuse(const char* cause) {
    fprintf(stderr, "%s\n", cause);
    _exit(2);
}

inline uint3 position(unsigned long long number, dim3 shape) {
    return {unsigned(number % shape.x), unsigned(number / shape.x % shape.y),
            unsigned(number / shape.x / shape.y)};
}

// A thread may have 512 KiB of local arrays. Only the pages that it touches take memory.
constexpr size_t stack_size = 640 << 10, fence_size = 1 << 30;
enum Waiting { for_nothing, for_warp, for_block };
inline struct Fiber {
    ucontext_t context;
    Waiting waiting;
    unsigned lanes;
} fibers[1024];
inline ucontext_t scheduler;
inline bool has_fibers;
inline void (*run_thread)();

inline void wait(Waiting what, unsigned lanes) {
    if (!has_fibers) refuse("a barrier is hidden from the launcher by a macro or a header");
    Fiber& own = fibers[thread_number];
    own.waiting = what, own.lanes = lanes;
    swapcontext(&own.context, &scheduler);
}
inline void wait_for_block() { wait(for_block, 0); }
inline void wait_for_warp(unsigned lanes) { wait(for_warp, lanes); }

// Lets go of the threads whose barrier is complete. A thread that has returned counts as arrived.
inline bool release(unsigned count) {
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

inline void run_fibers(unsigned count) {
    static char* stacks = static_cast<char*>(malloc(count * stack_size));
    if (!stacks) refuse("there is no memory for the threads' stacks");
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

// The file is whole pages that end with the array, and is mapped between two forbidden stretches.
inline void* mapped(const char* spec) {
    static struct { const char* spec; void* address; } known[1024];
    auto* entry = known;
    for (; entry->spec; ++entry)
        if (!strcmp(entry->spec, spec)) return entry->address;
    char* path;
    const size_t padding = strtoull(spec, &path, 10);
    const int file = open(path + 1, O_RDWR);
    const size_t size = lseek(file, 0, SEEK_END);
    void* fenced = mmap(nullptr, size + 2 * fence_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char* start = static_cast<char*>(fenced) + fence_size;
    if (fenced == MAP_FAILED ||
        mmap(start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED)
        refuse("an array cannot be mapped into memory");
    *entry = {spec, start + padding};
    return entry->address;
}

template <class T> T argument(const char* spec) {
    const char *value = strchr(spec, ':') + 1, *raw = strchr(value, ':');
    if ((spec[0] == 'a') != std::is_pointer_v<T>)
        refuse(spec[0] == 'a' ? "an array is given for a scalar" : "a scalar is given for a pointer");
    if constexpr (std::is_pointer_v<T>) {
        return static_cast<T>(mapped(value));
    } else if (raw && strlen(raw + 1) == 2 * sizeof(T)) {
        unsigned char bytes[sizeof(T)];
        for (size_t i = 0; i < sizeof(T); ++i) sscanf(raw + 1 + 2 * i, "%2hhx", bytes + i);
        return __builtin_bit_cast(T, bytes);
    } else if constexpr (std::is_arithmetic_v<T>) {
        if (raw) refuse("a NumPy scalar does not have the size of its parameter");
        const long double number = strtold(value, nullptr);
        if (std::is_integral_v<T> && (spec[0] != 'i' || T(__int128(number)) != number))
            refuse("a number does not fit the type of its parameter");
        return T(number);
    }
    refuse("a parameter that is no plain number needs a NumPy scalar of its size");
}

template <class... T, size_t... I>
void prepare(void (*kernel)(T...), char** specs, std::index_sequence<I...>) {
    static auto call = [kernel](T... values) { return [=] { kernel(values...); }; }(
        argument<T>(specs[I])...);
    run_thread = [] { call(); };
}

template <class... T> int launch(void (*kernel)(T...), int count, char** words) {
    const auto number = [&](int i) { return unsigned(atoll(words[i])); };
    if (count - 9 != sizeof...(T)) refuse("the kernel takes another number of arguments");
    has_fibers = number(1);
    gridDim = {number(3), number(4), number(5)}, blockDim = {number(6), number(7), number(8)};
    prepare(kernel, words + 9, std::index_sequence_for<T...>());
    for (int fault : {SIGSEGV, SIGBUS})
        signal(fault, [](int) { fail("an access outside the arrays"); });
    signal(SIGABRT, [](int) { fail("aborted"); });
    const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
    const auto blocks = 1ull * gridDim.x * gridDim.y * gridDim.z;
    for (auto block = 0ull; block < blocks; ++block) {
        if (number(2) && block == 2 && blocks > 4) block = blocks - 2;
        blockIdx = position(block, gridDim);
        if (has_fibers) run_fibers(threads);
        for (thread_number = 0; thread_number < threads && !has_fibers; ++thread_number)
            threadIdx = position(thread_number, blockDim), run_thread();
    }
    return 0;
}
}  // namespace es_host

// UBSan calls this before it reports.
extern "C" void __ubsan_on_report() { es_host::say_where(); }
