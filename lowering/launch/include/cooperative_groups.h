// The host's stand-in for the thread blocks and the tiles of cooperative groups.
#pragma once

namespace cooperative_groups {
struct thread_block {
    static unsigned thread_rank() { return es_host::thread_number; }
    static unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    static unsigned num_threads() { return size(); }
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 group_dim() { return blockDim; }
    static dim3 dim_threads() { return blockDim; }
    static void sync() { __syncthreads(); }
};
inline thread_block this_thread_block() { return {}; }

template <unsigned Size, class Parent = void> struct thread_block_tile {
    static_assert(Size <= 32, "A tile of several warps is not emulated.");
    thread_block_tile() = default;
    template <class Other> thread_block_tile(thread_block_tile<Size, Other>) {}

    static unsigned thread_rank() { return es_host::thread_number % Size; }
    static constexpr unsigned size() { return Size; }
    static constexpr unsigned num_threads() { return Size; }
    unsigned meta_group_rank() const { return es_host::thread_number / Size; }
    unsigned meta_group_size() const { return (thread_block::size() + Size - 1) / Size; }
    static unsigned first_lane() { return es_host::lane() & -Size; }
    static unsigned lanes() { return ~0u >> (32 - Size) << first_lane(); }

    void sync() const { __syncwarp(lanes()); }
    template <class T> T shfl(T x, int from) const { return __shfl_sync(lanes(), x, from, Size); }
    template <class T> T shfl_up(T x, unsigned by) const { return __shfl_up_sync(lanes(), x, by, Size); }
    template <class T> T shfl_down(T x, unsigned by) const { return __shfl_down_sync(lanes(), x, by, Size); }
    template <class T> T shfl_xor(T x, unsigned flip) const { return __shfl_xor_sync(lanes(), x, flip, Size); }
    unsigned ballot(int vote) const { return __ballot_sync(lanes(), vote) >> first_lane(); }
    int any(int vote) const { return __any_sync(lanes(), vote); }
    int all(int vote) const { return __all_sync(lanes(), vote); }
};
template <unsigned Size> thread_block_tile<Size, thread_block> tiled_partition(thread_block) {
    return {};
}
template <class Group> void sync(const Group& group) { group.sync(); }

#define ES_FUNCTOR(name, result) \
    template <class T> struct name { T operator()(T a, T b) const { return result; } };
ES_FUNCTOR(plus, a + b) ES_FUNCTOR(less, b < a ? b : a) ES_FUNCTOR(greater, a < b ? b : a)
ES_FUNCTOR(bit_and, a & b) ES_FUNCTOR(bit_or, a | b) ES_FUNCTOR(bit_xor, a ^ b)
#undef ES_FUNCTOR

template <class Tile, class T, class Join> T reduce(const Tile& tile, T x, Join join) {
    for (unsigned flip = tile.size() / 2; flip; flip /= 2) x = join(x, tile.shfl_xor(x, flip));
    return x;
}
}  // namespace cooperative_groups
