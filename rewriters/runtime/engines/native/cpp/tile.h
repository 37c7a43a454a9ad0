// A tile is the part of a state that one thread keeps in its cache while it runs the passes of a stage.
//
// Each qubit is in the lanes of a vector, or selects a block of the tile, or selects the tile ("outer").
// The address of a block is the XOR of one column for each of its qubits that is 1. So X, CNOT and SWAP
// only change those columns or the origin, and move no data.
#pragma once
#include "plan.h"
#include "simd.h"

struct Tile {
  char* state;
  char* cotangent;  // on the way back only
  long outer;       // the index of the tile's first amplitude
  long origin;      // the address of the block whose qubits are all 0
  const Real* coefficients;
  double* gradient;  // by coefficient

  static INLINE Block& at(char* blocks, long address) { return *reinterpret_cast<Block*>(blocks + address); }
};

// Visits 2^steps.count addresses. Step k is XORed in where a binary counter carries into its bit k.
template <class Visit>
INLINE void for_each_address(const List<int32_t>& steps, long address, Visit visit) {
  const int32_t* step = steps.begin();
  for (long index = 1, count = 1L << steps.count;; address ^= step[__builtin_ctzl(index++)]) {
    visit(address);
    if (index == count) return;
  }
}

// The next index that has only bits of the mask, or 0 after the last.
INLINE long next_within(long index, long mask) { return (index - mask) & mask; }

// Puts the bits of `packed` at the places of the mask's bits.
inline long deposited(long packed, long mask) {
  long index = 0;
  for (; packed; packed >>= 1, mask &= mask - 1) index |= packed & 1 ? mask & -mask : 0;
  return index;
}

template <int bit, int side>
struct ExchangeLaneBit {
  static constexpr int source(int lane) { return (lane >> bit & 1) * LANES + ((lane & ~(1 << bit)) | side << bit); }
};

template <int bit = 0>
INLINE void transpose(Vector (&rows)[LANES]) {
  if constexpr (bit < LANE_BITS) {
    UNROLL for (int k = 0; k < LANES; k++) {
      if (k >> bit & 1) continue;
      const Vector low = rows[k], high = rows[k | 1 << bit];
      rows[k] = shuffled<ExchangeLaneBit<bit, 0>>(low, high);
      rows[k | 1 << bit] = shuffled<ExchangeLaneBit<bit, 1>>(low, high);
    }
    transpose<bit + 1>(rows);
  }
}

// Exchanges the qubits in the lanes with those that the corners span. It is its own inverse.
KERNEL inline void exchange_lanes(const Pass& pass, char* blocks, long origin) {
  const int32_t* corners = pass.corners.begin();
  for_each_address(pass.steps, origin, [=](long address) {
    for (char* part = blocks; part < blocks + sizeof(Block); part += sizeof(Vector)) {
      Vector rows[LANES];
      UNROLL for (int k = 0; k < LANES; k++) rows[k] = *reinterpret_cast<Vector*>(part + (address ^ corners[k]));
      transpose(rows);
      UNROLL for (int k = 0; k < LANES; k++) * reinterpret_cast<Vector*>(part + (address ^ corners[k])) = rows[k];
    }
  });
}
