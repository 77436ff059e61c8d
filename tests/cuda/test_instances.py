"""An instance that clang does not show may bind a variable of a template to a reference."""

import pytest
from cuda_checks import needs_clang, unmeasured

pytestmark = needs_clang

# Each pairs what only another build declares with the code that may then change `w`.
BINDING = [
    ("struct S { void operator+=(int&); };", "x += w;"),
    ("struct S {}; template <class X> void operator*(X&&, S);", "w * x;"),
    ("typedef int& ref; struct S { void operator[](ref); };", "x[w];"),
    ("#define OP(s) void operator s(S, int& a)\n OP(-);", "x - w;"),
    ('#include "other.cuh"', "x ^ w;"),
    ("namespace n { struct S {}; void use(S, int&); }", "use(x, w);"),
    ("struct S { S(int&); };", "out[1] = (T)w;"),
    ("template <class X> struct S { void operator|(X); }; S<int&> s;", "x | w;"),
    ("", "x(w);"),
    ("", "U r = w;"),
    ("", "U r(w);"),
    ("", "U r{w};"),
    ("", "typename A::type r = (w);"),
    ("", "auto&& r = static_cast<U>(w);"),
    ("", "copy<U>(w);"),
]
WHOLE = "w / 4 * 4 + w % 4"
ORDINARY = """
    T a = w, b = (T)w + T(w) * out[w] / w;
    for (U i = threadIdx.x + 1; i < w; i += w) out[(U)w * i] = a + b;
    use(x, w), copy(w), x << w;"""
UNRELATED = """
    struct V { V(const V&); V(V&&); V& operator*=(const int&); };
    V& operator+=(V& a, const V& b);
    void other(int& a);"""


def optimised(declarations, code, folder, edit_launches):
    (folder / "other.cuh").write_text("struct S { void operator^(int&); };")
    source = f"""
    #ifdef OTHER
    {declarations}
    #endif
    struct Any {{
        typedef int type;
        template <class X> __host__ __device__ Any(X) {{}}
        __device__ operator int() const {{ return 1; }}
        __device__ void operator+=(int) {{}}
        __device__ void operator[](int) {{}}
        __device__ void operator()(int) {{}}
    }};
    __device__ void use(Any, int) {{}}
    template <class X> __device__ void copy(X) {{}}
    template <class T, class U, class A> __global__ void k(T* out, A x, int w) {{
        {code}
        out[0] = threadIdx.x / w;
        out[2] = {WHOLE};
    }}
    void run(float* out) {{ k<float, long><<<1, 1>>>(out, Any(1), 3); }}"""
    return unmeasured(source, edit_launches=edit_launches, include=[folder])


@pytest.mark.parametrize(("declarations", "code"), BINDING)
def test_a_variable_that_an_instance_may_change_is_not_trusted(declarations, code, tmp_path):
    assert WHOLE in optimised(declarations, code, tmp_path, False).source
    assert ".checked(w)" in optimised(declarations, code, tmp_path, True).source


def test_ordinary_uses_of_dependent_types_only_read(tmp_path):
    assert "out[2] = w;" in optimised(UNRELATED, ORDINARY, tmp_path, False).source
    assert "threadIdx.x / by.w;" in optimised(UNRELATED, ORDINARY, tmp_path, True).source
