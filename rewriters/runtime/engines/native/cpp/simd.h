// Vectors of real numbers, in the precision (REAL) and the width (VECTOR_BYTES) that the build chooses.
#pragma once
#include <stdint.h>

#include <type_traits>
#include <utility>

#define UNROLL _Pragma("GCC unroll 16")
#define INLINE inline __attribute__((always_inline))
// An inner loop, with all that it calls inlined, so that what its lambdas capture stays in registers.
#define KERNEL __attribute__((flatten, noinline))

using Real = REAL;
using LaneIndex = std::conditional_t<sizeof(Real) == 4, int32_t, int64_t>;
typedef Real Vector __attribute__((vector_size(VECTOR_BYTES)));
typedef LaneIndex LaneIndices __attribute__((vector_size(VECTOR_BYTES)));

constexpr int LANES = VECTOR_BYTES / sizeof(Real);
constexpr int LANE_BITS = __builtin_ctz(LANES);

// LANES amplitudes. Their real and imaginary parts lie apart, so that arithmetic needs no shuffles.
struct Block {
  Vector re, im;
};

constexpr bool is_odd(long bits) { return __builtin_parityl(bits); }

// The caller's arrays need not be aligned.
INLINE Vector load(const Real* from) {
  Vector vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

INLINE void store(Real* to, Vector vector) { __builtin_memcpy(to, &vector, sizeof vector); }

template <int count = LANES>
INLINE Real sum_of(Vector vector, int first = 0) {
  if constexpr (count == 1) return vector[first];
  else return sum_of<count / 2>(vector, first) + sum_of<count / 2>(vector, first + count / 2);
}

template <class Pattern, int... lane>
INLINE Vector shuffled(Vector a, Vector b, std::integer_sequence<int, lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pattern::source(lane)...);
#else
  return __builtin_shuffle(a, b, LaneIndices{Pattern::source(lane)...});
#endif
}

// Each lane of the result is lane `Pattern::source(lane)` of a and b, laid end to end.
template <class Pattern>
INLINE Vector shuffled(Vector a, Vector b) {
  return shuffled<Pattern>(a, b, std::make_integer_sequence<int, LANES>{});
}

INLINE Vector permuted(Vector vector, LaneIndices sources) {
#ifdef __clang__
  Vector result;
  UNROLL for (int lane = 0; lane < LANES; lane++) result[lane] = vector[sources[lane]];
  return result;
#else
  return __builtin_shuffle(vector, sources);
#endif
}

template <int part>
struct Deinterleave {
  static constexpr int source(int lane) { return 2 * lane + part; }
};

template <int half>
struct Interleave {
  static constexpr int source(int lane) { return lane % 2 * LANES + half * LANES / 2 + lane / 2; }
};

// Reads LANES complex numbers as NumPy and JAX store them.
INLINE Block load_block(const Real* from) {
  const Vector low = load(from), high = load(from + LANES);
  return {shuffled<Deinterleave<0>>(low, high), shuffled<Deinterleave<1>>(low, high)};
}

INLINE void store_block(Real* to, Block block) {
  store(to, shuffled<Interleave<0>>(block.re, block.im));
  store(to + LANES, shuffled<Interleave<1>>(block.re, block.im));
}

// By mask, -1 in each lane whose number has an odd count of the masked bits, and 1 in the others.
static const struct LaneSigns {
  Vector of[LANES];
  LaneSigns() {
    for (int mask = 0; mask < LANES; mask++)
      for (int lane = 0; lane < LANES; lane++) of[mask][lane] = is_odd(mask & lane) ? -1 : 1;
  }
} LANE_SIGNS;
