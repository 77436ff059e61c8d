// Lets the compiler describe a kernel's parameters. NVRTC has no standard headers, so none is used.
// The names start with es_ or Es, so that no macro of the kernel's file changes their uses.

struct __half;
struct __nv_bfloat16;

// `kind` is NumPy's letter, or 'P' for a pointer and 'B' for a bfloat16. It is 0 for no such member.
struct EsSlot { unsigned kind, size, alignment, offset; };
template <unsigned Count> struct EsTable { EsSlot slots[Count]; };

template <unsigned Letter> struct EsIs { static constexpr unsigned kind = Letter; };
template <class T, bool = __is_enum(T)> struct EsKind : EsIs<'V'> {};
template <class T> struct EsKind<T, true> : EsKind<__underlying_type(T)> {};
template <class T> struct EsKind<T*, false> : EsIs<'P'> {};
#define ES_KIND(T, letter) template <> struct EsKind<T> : EsIs<letter> {};
#define ES_INTEGERS(T) ES_KIND(signed T, 'i') ES_KIND(unsigned T, 'u')
ES_INTEGERS(char) ES_INTEGERS(short) ES_INTEGERS(int) ES_INTEGERS(long) ES_INTEGERS(long long)
ES_KIND(char, char(-1) < 0 ? 'i' : 'u') ES_KIND(bool, 'b')
ES_KIND(__half, 'f') ES_KIND(float, 'f') ES_KIND(double, 'f') ES_KIND(__nv_bfloat16, 'B')

template <class T> __device__ constexpr EsSlot es_slot(const volatile T*, unsigned offset = 0) {
    return {EsKind<T>::kind, sizeof(T), alignof(T), offset};
}

template <unsigned Index, class Kernel> struct EsParameter { using EsType = void; };
template <class First, class... Rest> struct EsParameter<0, void (*)(First, Rest...)> {
    using EsType = First;
};
template <unsigned Index, class First, class... Rest>
struct EsParameter<Index, void (*)(First, Rest...)>
    : EsParameter<Index - 1, void (*)(Rest...)> {};

// The parameters, the members, and a last slot, without which a table could be empty.
template <class... T, class... Members>
__device__ constexpr auto es_table(void (*)(T...), Members... members) {
    return EsTable<sizeof...(T) + sizeof...(Members) + 1>{{es_slot((T*)0)..., members..., {1}}};
}

#ifdef __CUDACC_RTC__
#define ES_OFFSET(T, path) __INTADDR__(&((T*)0)->path)
#else
#define ES_OFFSET(T, path) __builtin_offsetof(T, path)
#endif
#define ES_MEMBER(name, path)                                                                \
    template <class EsStruct, class EsPointer = decltype(&((EsStruct*)0)->path)>             \
    __device__ constexpr EsSlot name(int) {                                                  \
        return es_slot(EsPointer(), ES_OFFSET(EsStruct, path));                              \
    }                                                                                        \
    template <class> __device__ constexpr EsSlot name(long) { return {}; }
