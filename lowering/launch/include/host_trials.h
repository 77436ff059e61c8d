// Tries many launches of a kernel whose buffers have no known size, each in a process of its own.
//
// Each buffer is a stretch of addresses whose pages come into being, filled from a pattern, when
// they are first touched. The compiler calls us at each basic block and at each comparison.
//
// The command line has the kernel's number, and the paths of the patterns, the trials and the
// reports. A trial is a line of words: the numbers that `read_trial` reads, and then the address
// of each pointer and the bytes of each other argument in hex. trials.py mirrors the constants.

#include "host_threads.h"

#include <sys/wait.h>

namespace es_host {
using Word = unsigned long long;
using Offset = long long;

// Buffer n starts at `arena + n * spacing`. The first is dynamic shared memory.
constexpr Offset arena = 1ll << 44, spacing = 1ll << 39, reach = 1ll << 37, shared_bytes = 48 << 10;
constexpr int max_buffers = 128, max_changes = 1 << 16, max_pages = 1 << 19, max_words = 1 << 14;
constexpr int max_compared = 64, coverage_bytes = 2048;
enum Ending { faulted, ended, over_limit, broken };

struct Report {
    Word ending, steps, pages, change_count, changed_bytes, last_busy_block, sides[2];
    Offset extents[max_buffers][2];
    Offset compared[max_compared][2];  // The last pair is the latest.
    unsigned char coverage[coverage_bytes];
    char cause[256];
    Word changes[max_changes][2];  // Each is an address, and the eight bytes that it now holds.
}* report;

const char* patterns;
struct { Word start, size; } fills[max_buffers];
Word buffer_count, step_limit, page_limit, block_count, blocks[64], current_block;
Offset page_size, pages[max_pages];
bool is_running;

[[noreturn]] void end(Ending ending, const char* cause) {
    fputs(cause, stderr);
    report->ending = ending;
    _exit(0);
}

Word buffer_at(Offset address) { return Word(address - arena + reach) / spacing; }
Offset offset_at(Offset address) { return address - arena - Offset(buffer_at(address)) * spacing; }

void fill(char* page, Offset address) {
    const auto [start, size] = fills[buffer_at(address)];
    Word at = (offset_at(address) % Offset(size) + size) % size;
    for (Word done = 0, count; done < page_size; done += count, at = 0) {
        count = min(size - at, page_size - done);
        memcpy(page + done, patterns + start + at, count);
    }
}

void on_signal(int number, siginfo_t* info, void*) {
    if (number != SIGSEGV && number != SIGBUS) fail(strsignal(number));
    const Offset address = Offset(info->si_addr) & -page_size;
    const Word buffer = buffer_at(address);
    if (buffer >= buffer_count) fail("an access outside the buffers or the stack");
    const Offset offset = offset_at(address);
    if (offset >= (buffer ? reach : shared_bytes) || (!buffer && offset < 0))
        fail("an access outside the buffers");
    if (report->pages == page_limit) end(over_limit, "it touches too much memory");
    char* const page = reinterpret_cast<char*>(address);
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (mmap(page, page_size, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED)
        end(over_limit, "there is no memory for its buffers");
    fill(page, address);
    pages[report->pages++] = address;
    Offset* const extent = report->extents[buffer];
    extent[0] = min(extent[0], offset), extent[1] = max(extent[1], offset + page_size);
    if (buffer) report->last_busy_block = max(report->last_busy_block, current_block);
}

void list_changes() {
    qsort(pages, report->pages, sizeof *pages, [](const void* a, const void* b) {
        const Offset x = *static_cast<const Offset*>(a), y = *static_cast<const Offset*>(b);
        return (x > y) - (x < y);
    });
    Word* const old = static_cast<Word*>(malloc(page_size));
    for (Word n = 0; n < report->pages; ++n) {
        const Word* const now = reinterpret_cast<Word*>(pages[n]);
        fill(reinterpret_cast<char*>(old), pages[n]);
        if (!buffer_at(pages[n]) || !memcmp(old, now, page_size)) continue;
        for (Offset i = 0; i < page_size / 8; ++i) {
            if (old[i] == now[i]) continue;
            for (Word bits = old[i] ^ now[i]; bits; bits >>= 8) report->changed_bytes += !!(bits & 255);
            if (const Word place = report->change_count++; place < max_changes)
                report->changes[place][0] = Word(now + i), report->changes[place][1] = now[i];
        }
    }
}

char** read_trial(char* line) {
    static char* words[max_words];
    char** word = words;
    for (char* found = strtok(line, " \n"); found; found = strtok(nullptr, " \n")) *word++ = found;
    word = words;
    const auto next = [&] { return strtoull(*word++, nullptr, 10); };
    const auto shape = [&] { return dim3{unsigned(next()), unsigned(next()), unsigned(next())}; };
    has_fibers = next(), step_limit = next(), page_limit = min(next(), Word(max_pages));
    gridDim = shape(), blockDim = shape();
    block_count = next();
    for (Word n = 0; n < block_count; ++n) blocks[n] = next();
    buffer_count = next();
    for (Word n = 0; n < buffer_count; ++n) fills[n] = {next(), next()};
    return word;
}

// Only the processes of the trials return from here, with the kernel's arguments.
char** configure(char** words) {
    const int file = open(words[2], O_RDONLY);
    FILE *const trials = fopen(words[3], "r"), *const reports = fopen(words[4], "w");
    int causes[2];
    if (file < 0 || !trials || !reports || pipe(causes)) give_up("a file cannot be opened", errno);
    for (int side : causes) fcntl(side, F_SETFL, O_NONBLOCK);
    void* const data = mmap(nullptr, lseek(file, 0, SEEK_END), PROT_READ, MAP_SHARED, file, 0);
    void* const shared =
        mmap(nullptr, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED || shared == MAP_FAILED) give_up("there is no memory", errno);
    patterns = static_cast<char*>(data), report = static_cast<Report*>(shared);
    page_size = sysconf(_SC_PAGESIZE);
    constexpr size_t head = __builtin_offsetof(Report, changes);
    char* line = nullptr;
    for (size_t room; getline(&line, &room, trials) > 0;) {
        memset(report, 0, head);
        report->ending = faulted;  // An enum that is out of range fails before the kernel starts.
        const pid_t child = fork();
        if (child < 0) give_up("no process can be started", errno);
        if (!child) {
            dup2(causes[1], STDERR_FILENO), close(STDOUT_FILENO);
            close(fileno(trials)), close(fileno(reports));  // A kernel's `exit` would move them.
            return read_trial(line);
        }
        int status;
        waitpid(child, &status, 0);
        read(causes[0], report->cause, sizeof report->cause - 1);
        for (char rest[4096]; read(causes[0], rest, sizeof rest) > 0;) {}
        if (WIFSIGNALED(status) || WEXITSTATUS(status) == 2) report->ending = broken;
        fwrite(report, head + 16 * min(report->change_count, Word(max_changes)), 1, reports);
    }
    if (fclose(reports)) give_up("the reports cannot be written", errno);
    _exit(0);
}

void* mapped(const char* word) { return reinterpret_cast<void*>(strtoull(word, nullptr, 10)); }

bool side(int guard, bool holds) {
    report->sides[holds] |= 1ull << guard;
    return holds;
}

int run_grid(void (*thread)()) {
    run_thread = thread;
    catch_signals(on_signal);
    alarm(600);  // A library's function takes no steps.
    is_running = true;
    const Word count = block_count ? block_count : 1ull * gridDim.x * gridDim.y * gridDim.z;
    for (Word n = 0; n < count; ++n) run_block(current_block = block_count ? blocks[n] : n);
    is_running = false;
    list_changes();
    end(ended, "");
}

// It is the same in every run, wherever the program is loaded.
inline Word site(void* code) { return (Word(code) - Word(&run_grid)) * 0x9e3779b97f4a7c15 >> 40; }

inline void cover(Word feature) {
    const Word bit = feature % (8 * coverage_bytes);
    report->coverage[bit / 8] |= 1 << bit % 8;
}

inline void compare(Offset a, Offset b, void* code) {
    // The sanitiser's own tests are of flags and addresses.
    if (!is_running || a == b || Word(a | b) < 2 || Word(a | b) >> 47 == 0 && (a | b) >> 43) return;
    for (Word place : {site(code) % (max_compared - 1), Word(max_compared - 1)})
        report->compared[place][0] = a, report->compared[place][1] = b;
}

// Before a signed division, the sanitiser compares the dividend with the least integer and the
// divisor with -1. A new sign or magnitude of either counts as new coverage.
inline void compare_with_constant(Offset constant, Offset x, void* code) {
    if (constant != -1 && constant != -(1ll << 31) && constant != Offset(1ull << 63))
        return compare(constant, x, code);
    const int bits = x > 0 ? 64 - __builtin_clzll(x) : 0;
    const int magnitude = bits < 2 ? bits : bits < 28 ? 2 + bits / 9 : min(bits, 33);
    if (is_running) cover(site(code) + 1 + (x < 0 ? 0 : 1 + magnitude));
}
}  // namespace es_host

extern "C" {
void __sanitizer_cov_trace_pc() {
    using namespace es_host;
    if (!is_running) return;
    cover(site(__builtin_return_address(0)));
    if (++report->steps > step_limit) is_running = false, end(over_limit, "it runs for too long");
}

#define ES_COMPARISONS(size, T)                                                  \
    void __sanitizer_cov_trace_cmp##size(T a, T b) {                             \
        es_host::compare(a, b, __builtin_return_address(0));                     \
    }                                                                            \
    void __sanitizer_cov_trace_const_cmp##size(T constant, T x) {                \
        es_host::compare_with_constant(constant, x, __builtin_return_address(0)); \
    }
ES_COMPARISONS(1, signed char) ES_COMPARISONS(2, short) ES_COMPARISONS(4, int)
ES_COMPARISONS(8, long long)
void __sanitizer_cov_trace_cmpf(float, float) {}
void __sanitizer_cov_trace_cmpd(double, double) {}
// The table holds the number of cases, their width, and their values.
void __sanitizer_cov_trace_switch(long long value, long long* table) {
    if (!es_host::is_running || !table[0]) return;
    es_host::compare(value, table[2 + es_host::report->steps % table[0]], __builtin_return_address(0));
}
}
