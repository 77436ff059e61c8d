// Runs one launch on the host.
//
// The command line starts with the kernel's number. Given nothing else, the program prints the
// table of that kernel's parameters. Otherwise the numbers that `configure` reads follow, and then
// "OFFSET:PATH" for each array and the bytes of each scalar in hex. The caller has checked them all.

#include "host_threads.h"

namespace es_host {
bool end_blocks_only;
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

int run_grid(void (*thread)()) {
    run_thread = thread;
    char* const unasked = dynamic_shared + shared_bytes;
    const size_t spare = sizeof dynamic_shared - shared_bytes;
    memset(unasked, 0xa5, spare);
    catch_signals(on_signal);
    const auto blocks = 1ull * gridDim.x * gridDim.y * gridDim.z;
    for (auto block = 0ull; block < blocks; ++block) {
        if (end_blocks_only && block == 2 && blocks > 4) block = blocks - 2;
        run_block(block);
    }
    if (unasked[0] != '\xa5' || memcmp(unasked, unasked + 1, spare - 1)) {
        fputs("a write to dynamic shared memory beyond shared_bytes\nin some block\n", stderr);
        return 1;
    }
    return 0;
}
}  // namespace es_host
