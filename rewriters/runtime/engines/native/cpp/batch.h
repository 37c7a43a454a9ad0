// The arrays of one call, which may hold a batch, and the loop over its members.
#pragma once
#include "simd.h"
#include "threads.h"

// The last axis belongs to one member. Those before it are the batch, with length 1 where members share the array.
struct Array {
  void* data;
  const int64_t* shape;
  int64_t rank, item_bytes;

  long bytes() const { return shape[rank - 1] * item_bytes; }
  bool has_reals(long count) const { return bytes() == count * long(sizeof(Real)); }

  long bytes_of_batch() const {
    long total = item_bytes;
    for (long axis = 0; axis < rank; axis++) total *= shape[axis];
    return total;
  }
};

constexpr int MOST_ARRAYS = 6;
using Error = const char*;
constexpr Error BAD_ARRAYS = "the native engine was given arrays that do not fit its plan";
constexpr Error OUT_OF_MEMORY = "the native engine ran out of memory";

// The inputs, then the outputs.
struct Batch {
  const Array* arrays;
  int count;

  const Array& operator[](int index) const { return arrays[index]; }
  const Array& last() const { return arrays[count - 1]; }

  bool is_consistent() const {
    for (int index = 0; index < count; index++) {
      const Array& array = arrays[index];
      if (array.rank < 1 || (array.rank != 1 && array.rank != last().rank)) return false;
      for (long axis = 0; axis < array.rank - 1; axis++)
        if (array.shape[axis] != 1 && array.shape[axis] != last().shape[axis]) return false;
    }
    return true;
  }

  template <class Item = Real>
  Item* of(int index, long member) const {
    const Array& array = arrays[index];
    long offset = 0, stride = array.bytes();
    for (long axis = array.rank - 2; axis >= 0; member /= last().shape[axis], stride *= array.shape[axis--])
      offset += member % last().shape[axis] % array.shape[axis] * stride;
    return reinterpret_cast<Item*>(static_cast<char*>(array.data) + offset);
  }

  // Calls run(first, last) for ranges of members; it returns false if memory ran out.
  template <class Run>
  Error for_ranges(long amplitudes, const Run& run) const {
    // Threads pay from so many amplitudes in all. With few large members, they share each member's tiles instead.
    constexpr long LEAST_AMPLITUDES = 1 << 13, LARGE = 1 << 17, RANGES_PER_THREAD = 4;
    long members = 1;
    for (long axis = 0; axis < last().rank - 1; axis++) members *= last().shape[axis];
    const bool is_serial =
        members * amplitudes < LEAST_AMPLITUDES || (amplitudes >= LARGE && amplitudes / LARGE >= pool.threads / 8);
    const long most = is_serial ? 1 : RANGES_PER_THREAD * pool.threads, ranges = members < most ? members : most;
    bool has_failed = false;
    pool.for_each(ranges, [&](long range) {
      if (!run(range * members / ranges, (range + 1) * members / ranges))
        __atomic_store_n(&has_failed, true, __ATOMIC_RELAXED);
    });
    return has_failed ? OUT_OF_MEMORY : nullptr;
  }

  template <class Run>
  Error for_members(long amplitudes, const Run& run) const {
    return for_ranges(amplitudes, [&](long first, long end) {
      for (long member = first; member < end; member++)
        if (!run(member)) return false;
      return true;
    });
  }
};
