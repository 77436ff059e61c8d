"""Code that invites a wrong rewriting. Each body must give the same buffer before and after."""

import numpy as np
import pytest
from cuda_checks import needs_clang
from random_cuda import kernels_of, rewritings

from egraph_simp.cuda_files.rewriting.lowering import Style
from egraph_simp.lowering.launch.interface import Launch
from egraph_simp.lowering.launch.launcher import compiled

pytestmark = needs_clang

PRELUDE = """
#define SET(v, to) v = to
#define STRINGIFIED(v) (v += sizeof(#v))
#define BARE 2 + 3
#ifdef NOT_DEFINED
#define SIZE 4
typedef unsigned word;
constexpr int PICKED = 4;
#else
#define SIZE 16
typedef int word;
constexpr int PICKED = 9;
#endif
enum { SMALL = 3, NEXT };
typedef int number;
struct Pair { int a, b; __device__ void flip() { a = -a; } };
struct Holder { int& held; };
struct Doubler { __device__ Doubler(int& x) { x = 2 * x + 9; } };
__device__ int counter;
__device__ void negate(int& x) { x = -x; }
__device__ void store(int* p, int x) { *p = x; }
__device__ void swap(int& a, int& b) { int t = a; a = b; b = t; }
__device__ void both(int& a, const int& b) { a = 1; a += b; }
__device__ int next(int x) { return x + counter++ % 2; }
__device__ int pick(int x) { return x; }
__device__ int pick(unsigned x) { return -7; }
__device__ int pick(long long x) { return -9; }
__device__ int defaulted(int x, int by = -5) { return x * by; }
__device__ int narrowed(unsigned char x) { return x; }
__device__ int& same(int& x) { return x; }
template <class T> __device__ void reset(T&& x) { x = -3; }
template <class T> __device__ T halved(T x) { return x / 2; }
template <> __device__ long long halved(long long x) { return -x; }
template <int BY, class T> __device__ T scaled(T x) { return x * BY / 2; }
template <class T> __device__ void cleared(T x) { x = -3; }
__device__ void split(int x, int d, int* q, int* r) { *q = x / d; *r = x % d; }
__device__ void skipping(int* p, int* q) { p = q; *p = -9; }
__device__ int* kept;
__device__ void keep(int* p) { kept = p; }
struct Point { int q; unsigned char r; };
struct Crossed { int q, r; __device__ Crossed(int a, int b) : q(b), r(a) {} };
__device__ Point point(int x, int d) { Point p; p.q = x / d; p.r = x % d; return p; }
__device__ Point listed(int x, int d) { if (x < -3) return {x, 1}; return Point{x / d, 2}; }
__device__ Crossed crossed(int x) { return {x, -9}; }
struct Taker { int v; __device__ Taker(int& x) : v(x) { x = -9; }
    __device__ operator int() { return v; } };
struct Extent { int rows, columns; };
__device__ void below(int v, int bound) { __builtin_assume(v < bound); }
__device__ void below_if(int v, int d, bool on) { if (!on) return; __builtin_assume(v < d); }
__device__ void advance(int& c, int& r, int w) { const int to = c * 3; r += to / w; c = to % w; }
template <int N> struct Box { int v = N; typedef int type; };
template <> struct Box<SMALL> { int v = -9; typedef unsigned char type; };
namespace inner { constexpr int SMALL = -11; }
"""

# `t` is 0..7, `n` is 1..9, and the body leaves a value in `x`, which starts as `t`.
TRAPS = {
    "pointer": "int* p = &x; *p = -20;",
    "pointer kept": "int* p = &x; x = 3; out[t] = x % 8; *p -= 30;",
    "pointer taken later": "int* p = 0; for (int i = 0; i < 2; ++i) { x = 1;"
    " if (p) *p = -9; y += x / 4; p = &x; }",
    "reference": "int& r = x; r -= 20;",
    "auto reference": "auto& r = x; auto&& s = y; r -= 20; s -= 3;",
    "const reference": "const int& r = y; y = -20; x = r;",
    "typedef reference": "typedef int& ref; ref r = x; r -= 20;",
    "decltype reference": "decltype((x)) r = x; r -= 20;",
    "decltype auto": "decltype(auto) r = (x); r -= 20;",
    "reference argument": "negate(x);",
    "pointer argument": "store(&x, -13);",
    "forwarding argument": "reset(x);",
    "swapped": "y = -t; swap(x, y);",
    "aliased arguments": "both(x, x); x -= 9;",
    "returned reference": "same(x) = -5;",
    "aggregate": "Holder h{x}; h.held = -5;",
    "aggregate with equals": "Holder h = {x}; h.held = -5;",
    "constructor": "Doubler d(x); x = -x;",
    "temporary": "(void)Doubler(x); x = -x;",
    "conditional target": "(t & 1 ? x : y) = -9;",
    "chained": "x = y = t - 9;",
    "assigned twice": "(x += 2) -= 20;",
    "comma": "x = (y = -9, y + t);",
    "postfix": "y = x--; x -= y++;",
    "in a condition": "if ((x -= 4) < 0) y = x / 2;",
    "short circuit": "if (t > 3 && (x = -7)) y = 1;",
    "reinterpreted": "reinterpret_cast<unsigned&>(x) |= ~0u << 9;",
    "c cast reference": "(unsigned&)x -= 20;",
    "bytes": "((char*)&x)[1] = 3;",
    "lambda by reference": "auto f = [&] { x -= 5; }; x += 1; f(); f();",
    "lambda by name": "auto f = [&x](int k) { x = k; }; x = 1; f(-9);",
    "lambda by value": "auto f = [=] { return x / 2; }; x = -9; y = f();",
    "lambda that reads": "auto f = [&] { return x + 1; }; x = -9; y = f(); x = 4; y += f();",
    "lambda alias": "auto f = [&r = x] { r = -9; }; x = 2; f();",
    "goto": "again: x -= 3; if (x > -5) goto again;",
    "switch": "switch (t) { case 1: x = -9; case 2: x -= 9; break; default: y = t % n; }",
    "switch in a loop": "for (int i = 0; i < n * 2;"
    " ++i) { switch (i % n) { case 1: continue; case 2: i += 2; } x -= i / n; }",
    "range for": "int a[] = {1, -20}; for (int x : a) y += x / 4; for (int v : a) x += v;",
    "structured binding": "{ Pair p{-9, 2}; auto [x, z] = p; y = x / 4; }",
    "if with initialiser": "if (int x = -t; x < 0) y = x / 2;",
    "declaring condition": "if (int x = t - 3) y = x / 2;",
    "conditional code": "\n#ifndef NOT_DEFINED\nx -= 20;\n#else\nx += 1;\n#endif\n",
    "conditional declaration": "{\n#if 1\nint x = -9;\n#endif\ny = x / 4; }",
    "conditional constant": "{\n#if 1\nconst int SMALL = -9;\n#endif\nx += SMALL; }",
    "conditional operand": "x = x\n#ifndef NOT_DEFINED\n- 20\n#endif\n;",
    "conditional else": "if (t > 3) x = 1;\n#ifndef NOT_DEFINED\nelse x = -9;\n#endif\n",
    "conditional macros": "x = x * 3 % SIZE - PICKED; word w = -t; y = w / 2;",
    "redefined macro": "\n#define M 3\nx += M;\n#undef M\n#define M (-30)\nx += M;\n#undef M\n",
    "macro that assigns": "SET(x, -9);",
    "macro that stays": "x = -20; STRINGIFIED(x);",
    "macro without brackets": "x = -x * BARE;",
    "shadowed": "{ int x = -9; y = x / 4; } { int n = -2; y += t / n; }",
    "shadowed later": "{ int z = x + n; int x = -9; int n = 5; y = z % 3 + x + n; }",
    "shadowed by a float": "{ int z = x * 3; float x = 2.5f; y = z / n + x * 2; }",
    "shadowed built-in": "{ Pair threadIdx{-3, 0}; int blockDim = t / n;"
    " y = t + threadIdx.a + blockDim; }",
    "shadowed min": "int min = 3, max = 1; x = (t + n - 1) % (n + 7) + min + max;",
    "enumerators": "x -= NEXT * SMALL; { using namespace inner; y = inner::SMALL / 2; }",
    "using declaration": "{ using inner::SMALL; x += SMALL; }",
    "conditional typedef": "{\n#if 1\ntypedef unsigned number;\n#endif\nnumber v = t - 4;"
    " x = v / 2 % 99; }",
    "outputs by pointer": "split(t - 20, n, &x, &y);",
    "aliased pointers": "split(t - 20, n, &x, &x);",
    "pointer that moves": "skipping(&y, &x);",
    "pointer that is kept": "keep(&x); x = 1; *kept = -9;",
    "template arguments": "x = scaled<3>(-t); y = scaled<3, unsigned>(-t) % 9;",
    "reference as a template argument": "cleared<int&>(x); typedef int& ref; cleared<ref>(y);",
    "endless loop": "int i = t; for (;;) { if (i >= 8) break; i += 5; } x = i % 8 - i / 8 * 50;",
    "do from beyond": "int i = t * 3; do { y += i % 4 + i / 4 * 9; i += 1; } while (i < 4);",
    "unequal bound": "for (unsigned char i = t; i != 4; ++i) y += i / 4;",
    "returned struct": "const Point p = point(t - 20, n); x = p.q; y = p.r;",
    "listed struct": "Point p = listed(-x, n); x = 3; y = p.q + p.r;",
    "changed struct": "Point p = point(t, n); p.q -= 9; negate(p.q); x = -p.q;",
    "copied struct": "Point p = point(t, n), o = p; Point z = point(9, n); z = o; x = -z.q;",
    "constructed struct": "Crossed p = crossed(t); x = p.q;",
    "local enumerator": "{ enum { SMALL = -9 }; x += SMALL; }",
    "static local": "static int calls; int before = calls++; x -= calls - before;",
    "shared": "__shared__ int s; s = t; store(&s, -9); x = s;",
    "volatile": "volatile int v = t; v = v - 9; x = v;",
    "effect in a helper": "counter = 0; x = next(t) - next(t);",
    "overloads": "x = pick(t + 0u) + pick((long long)t / n) + pick(t % n);",
    "default argument": "x = defaulted(t);",
    "narrow parameter": "x = narrowed(t * 100) - 99;",
    "specialisation": "x = halved((long long)t) + halved(t);",
    "member function": "Pair p{t, 1}; p.flip(); x = p.a;",
    "unsigned wrap": "unsigned u = t - 4; x = u / 3 % 1000; y = u < 8;",
    "unsigned product": "unsigned u = t * 0x60000000u; x = u / 0x60000000u;",
    "mixed comparison": "x = t - 4 < threadIdx.x; y = t - 4 < 2ll;",
    "widened after a wrap": "long long w = threadIdx.x - 4; x = w / 1000000;",
    "narrowing": "signed char c = t * 40; short s = t * 9000; x = c / 3 + s % 7;",
    "plain char": "char c = t * 10; x = c / 3 - 9;",
    "boolean": "bool b = t & 6; b += 2; x = b - 2;",
    "sign bit": "x = (t << 29) / 1024;",
    "wrapping counter": "for (unsigned char i = 250; i != 4; ++i) x -= i / n;",
    "counter to below zero": "for (unsigned i = t; i < 8; --i) x -= i % n;",
    "counter changed": "for (int i = 0; i < n * 3; ++i) { x -= i % n + i / n;"
    " if (i == t) i += 2; }",
    "bound changed": "int m = n; for (int i = 0; i < m * 3; ++i) { x -= i % m;"
    " if (i == t) m = 2; }",
    "step changed": "int s = 1; for (int i = 0; i < 20 && i > -9; i += s) { x += i % n;"
    " if (i == t) s = -2; }",
    "counter after break": "int i; for (i = 0; i < n * 4;"
    " ++i) { if (i / n == 2 && i % n == t) break; } x = -i;",
    "counter after a nest": "int i = 0; for (; i < n * 4; ++i) y += i / n * (i % n); x = -i;",
    "continue in while": "int i = 0; while (i < 9) { if (y++ == t) continue; x -= i % n; ++i; }",
    "guarded zero": "int d = t - 3; for (int i = 0; i < 9; ++i) if (d) x += i / d + n / d;",
    "loop that never runs": "for (int i = 0; i < t; ++i) x -= 100 / t + i / t;",
    "divisor that overflows unless it is used": "const int big = n * 230000000;"
    " for (long long i = t; i < n * 1000000000LL; i += 1000000007)"
    " if (n < 5) out[8 + t] ^= i % (big + (t << 27) + 1);",
    "guard in another scope": "if (t < n) y = t % n; x = t % n - 3;",
    "moved pointer": "int* p = out + 8; int* q = p + t; p += 1; q[0] = t / n;",
    "moved base": "int* q = out + t; out += 8; q[8] = t / n; out -= 8;",
    "pointer of another type": "short* q = (short*)out + 16; q[2 * t] = t / n;",
    "pointer by reference": "int* q = out + t; int*& r = q; r += 8; q[0] = t / n;",
    "reloaded": "out[t] = -t; int a = out[t]; out[t] = 5; x = a / n + out[t] / n;",
    "sizeof": "long long w = t; x = sizeof(w) + sizeof w + sizeof(w / n) - 30;",
    "decltype": "long long w = t; decltype(w) z = w << 40; x = -(z >> 39);",
    "auto": "auto w = threadIdx.x / n; w -= 9; x = w > 0 ? -9 : 1;",
    "float division": "x = -(int)(t / 2.0f * 3); y = (float)(t / 2) / 4 * 8;",
    "compound with a float": "x *= -1.5f;",
    "casts or not": "x = (n)-t*2; y = t < n && x > (n);",
    "dangling else": "if (t > 1) if (t > 4) x = -9; else x = -5;",
    "assembly": 'asm volatile("" : "=r"(x) : "0"(-t));',
    "statement expression": "y = ({ x = -9; 3; });",
    "constant array": "const int a[2] = {n, -n}; for (int k = 0; k < 2; ++k) x += 50 / a[k];",
    "changed array": "int a[2] = {n, 2}; a[t & 1] = -3; for (int k = 0; k < 2;"
    " ++k) x += 50 / a[k];",
    "array by pointer": "int a[2] = {n, 2}; store(&a[1], -3); for (int k = 0; k < 2;"
    " ++k) x += 50 / a[k];",
    "array by name": "int a[2] = {n, 2}; store(a, -3); for (int k = 0; k < 2; ++k) x += 50 / a[k];",
    "array of old values": "int a[2] = {x + 1, n}; x = -40; for (int k = 0; k < 2;"
    " ++k) { y += x % a[k]; x /= a[k]; }",
    "element's address": "const int a[2] = {n, -9}; const int* p = &a[0]; x = p[1];",
    "array loop with a branch": "const int a[3] = {n, 2, 3}; for (int k = 2; k >= 0;"
    " k--) { if (t > k) x = (x - 50) / a[k]; }",
    "step that is shadowed": "const int S = 1; int i = 0; while (i < 20 && i > -20)"
    " { enum { S = -3 }; x += i % n; i += S; }",
    "step of a local type": "int i = 0; while (i < 900 && i > -900)"
    " { typedef signed char number; x += i % n; i += (number)200; }",
    "size of a shadowed type": "{ typedef float half; x = sizeof(half) * t; }"
    " { double half = 0; y = sizeof(half) * t; }",
    "step above the divisor": "for (unsigned i = t; i < 4000000000u; i += 290000000u)"
    " { if (i % n == 1) continue; x += i / n % 7; if (x > 40) break; }",
    "divisor around 2^31": "unsigned d = 2147483644u + n;"
    " for (unsigned i = 2147483640u + t; i < 2147483660u; ++i) x += i / d + i % d % 5;",
    "once": "if (t > 2) do { x -= 20; y = x / n; } while (0); else x = -1;",
    "once with a break": "do { if (t >= n) break; y = 1; } while (0); x = t % n;",
    "once with a hidden break": "for (int i = 0; i < 2; ++i)"
    " do { ({ if (t > 3) break; }); x -= 9; } while (0);",
    "several autos": "auto a = t / n, &b = a, c = (b -= 9); x = a / 2 + c;",
    "lambda that sees a change": "auto f = [&](int k) { return (x + k) / n; }; y = f(1);"
    " x -= 20; y += f(2);",
    "lambda with an old copy": "auto f = [=](int k) { return x + k; }; x = -20; y = f(1);",
    "lambda with a new name": "auto f = [t = -9](int k) { return t + k; }; x = f(1);",
    "lambda that writes": "auto f = [&](int k) { x -= 9; return k; }; y = f(1);",
    "lambda with state": "auto f = [t, y](int k) mutable { y -= t; return y + k; };"
    " x = f(1); x += f(1);",
    "lambda with a reference": "typedef int& ref; auto f = [](ref k) { k = -9; return 1; };"
    " y = f(x);",
    "lambda's result": "auto f = [](int k) -> signed char { return k * 40; };"
    " auto g = [](unsigned k) { return k - 4; }; x = f(t); y = g(t) < 0;",
    "lambda's names": "auto f = [&](int k) { return k / n + SMALL; }; const int SMALL = -9;"
    " { int n = -2; x = f(t) + n + SMALL; }",
    "digits": "const int a[2] = {n, 3}; int d[2]; x += 20;"
    " for (int k = 0; k < 2; ++k) { d[k] = x % a[k]; x /= a[k]; } y = d[0] * 9 - d[1];",
    "element of an old value": "int d[2]; d[0] = x / n; x = -20; d[1] = x; x = d[0] + d[1];",
    "element set in a branch": "int d[1]; d[0] = t; if (t > 3) d[0] = -9; x = d[0];",
    "element set in a loop": "int d[1]; d[0] = t; for (int i = 0; i < n; ++i) d[0] -= 3; x = d[0];",
    "element chosen late": "int d[2]; d[0] = t; d[1] = 1; d[t & 1] = -9; x = d[0]; y = d[n & 1];",
    "element by reference": "int d[2]; d[0] = d[1] = t; negate(d[0]); int& r = d[1]; r = -9;"
    " x = d[0] + d[1];",
    "element from memory": "int d[1]; d[0] = t; d[0] = out[t] - 9; x = d[0];",
    "element stepped": "int d[1]; d[0] = t; y = d[0]--; x = d[0];",
    "elements as outputs": "int d[2]; split(t - 20, n, &d[0], &d[1]); x = d[0]; y = d[1];",
    "narrow element": "signed char d[1]; d[0] = t * 40; x = d[0];",
    "assumed in a helper": "if (t < n) below(t, n); below_if(t, n, t == 0); x = t % n;",
    "listed members": "const Extent e{n, x}; Extent f = {x, 1}; x = -9;"
    " y = e.columns / e.rows + f.rows;",
    "listed and changed": "Extent e{n, t}; e.columns = -9; Extent f{t}; x = e.columns + f.columns;",
    "listed from an effect": "Extent e = {x--, x}; y = e.rows * 9 + e.columns;",
    "braced temporary": "int v = Taker{x}; y = v;",
    "listed temporary": "int a[] = {1, Taker{x}}; y = a[1];",
    "element through a sum": "int a[2] = {t, n}; (a + 1)[-1] = -9; x = a[0];",
    "element through an address": "int a[2] = {n, t}; (&a[0])[1] = -9; x = a[1];",
    "braced reference": "int& r{x}; r = -9; int v{t / n}; negate(v); y = v;",
    "braced constant reference": "const int& r{y}; y = -9; x = r;",
    "volatile reference": "volatile int& r = x; r = -9;",
    "choice of volatile": "volatile int v = 0; (t & 1 ? x : v) = -9;",
    "member by a cast": "Extent e{n, t}; ((Pair&)e).b = -9; x = e.columns;",
    "member as an array": "Extent e{n, t}; (&e.rows)[t / 8] = -9; x = e.rows;",
    "helper in a loop's head": "for (int i = 0; i < 4; ++i, advance(x, y, n)) out[8 + t] += x;",
    "base that is being hidden": "int* row = out + 8 + t; { int out = row[t / n / 8]; y = out; }",
    "shifted product": "const int a = out[t] + 70000, b = a + t; if (out[t]) y = a * b / n;"
    " x = ((unsigned)a * b << 1) / n % 1000;",
    "constant in a type": "constexpr int SMALL = 4; Box<SMALL> a, b; x = a.v + b.v;",
    "constant in an integer's type": "constexpr int SMALL = 4;"
    " for (Box<SMALL>::type i = -2; i < 3; ++i) x += i / n + 1;",
    "star of one declarator": "int* const p = out + 8, m = out[t] + t; p[t] = m / n;",
    "comment that continues": "x = -9; // note \\\n x = 1;\n",
}
STYLES = [Style(), Style("nested", regrouped=True, signed=True), Style("counted", constants=True)]


def kernel(name, body):
    return f"""
__device__ void {name}(int* out, int n) {{
    __builtin_assume(blockDim.x == 8 && n >= 1 && n <= 9);
    const int t = threadIdx.x;
    int x = t, y = 0;
    {body}
    out[t] = x / 4 + x % 8 * 100 + (x + 64) / n * 1000 + y / 2 * 100000;
}}
"""


@pytest.fixture(scope="module")
def results():
    """For each trap, the buffers that each of its versions leaves; the original's come first."""
    functions, owners = [], []
    kernels = "".join(kernel(f"k{n}", body) for n, body in enumerate(TRAPS.values()))
    subjects = kernels_of(PRELUDE + kernels.replace("__device__", "__global__"))
    for (trap, body), subject in zip(TRAPS.items(), subjects, strict=True):
        original = kernel("NAME", body)
        head = original.partition("{")[0]
        for text in (original, *(head + new for new in rewritings(subject, STYLES))):
            functions.append(f'#line 1 "{trap}"' + text.replace("NAME", f"version{len(owners)}"))
            owners.append(trap)
    calls = [f"version{n}(out + {16 * n}, n);" for n in range(len(owners))]
    source = "\n".join([PRELUDE, *functions, "void all(int* out, int n) {", *calls, "}"])
    with compiled(source, "all", "host") as launch:
        empty = np.zeros((len(owners), 16), np.int32)
        runs = [launch(Launch([1], [8], [empty, n]))[0] for n in (1, 2, 5, 9)]
    found = {trap: [] for trap in TRAPS}
    for n, trap in enumerate(owners):
        found[trap].append([run[n].tolist() for run in runs])
    return found


@pytest.mark.parametrize("trap", TRAPS)
def test_every_rewriting_gives_the_same_buffer(results, trap):
    original, *rewritten = results[trap]
    assert rewritten or trap in ("goto", "comma", "helper in a loop's head")
    assert rewritten == [original] * len(rewritten)
