// Expectations of Pauli strings, and products of a state with sums of them or with tabulated matrices.
//
// Here a state is one real array, whose lowest index bit tells the real from the imaginary part. A Pauli string
// then maps number j ^ flip to number j, with a sign. All terms with the same flip share one pass, in which a small
// table has their summed weights for each value of the bits that they depend on. The array is taken in segments.
#pragma once
#include <string.h>

#include "threads.h"
#include "tile.h"
#include "workspace.h"

constexpr int MOST_SEGMENT_BITS = 8;  // of vectors; as in observables.py
constexpr int RUN = 8;                // so many vectors in a row are always separate entries of a table

// The bits of `index` at the places of the mask's bits, packed together.
inline long extracted(long index, long mask) {
  long packed = 0;
  for (int bit = 0; mask; mask &= mask - 1, bit++) packed |= long((index & mask & -mask) != 0) << bit;
  return packed;
}

KERNEL inline void walsh_hadamard(Vector* table, long size) {
  for (long step = 1; step < size; step *= 2) {
    for (long k = 0; k < size; k = (k + step + 1) & ~step) {
      const Vector low = table[k], high = table[k + step];
      table[k] = low + high, table[k + step] = low - high;
    }
  }
}

// One group of terms on one segment of a state.
class Segment {
 public:
  const long first, partner_first;  // indices of real numbers
  const long table_size;

  Segment(const ObservablePlan& plan, const FlipGroup& group, long number)
      : first(number * (LANES << plan.segment_bits)),
        partner_first(first ^ (group.flip & -(LANES << plan.segment_bits))),
        table_size(1L << __builtin_popcountl(group.table_mask / LANES & ((1L << plan.segment_bits) - 1))),
        runs_mask_(((LANES << plan.segment_bits) - 1) & -(RUN * LANES)),
        table_mask_(group.table_mask & runs_mask_),
        flip_(group.flip & ((LANES << plan.segment_bits) - LANES)) {
    for (int lane = 0; lane < LANES; lane++) lanes_[lane] = lane ^ (group.flip & (LANES - 1));
  }

  // For each entry of the table, sums state[j] * state[j ^ flip].
  KERNEL void correlate(const Real* state, Vector* table) const {
    const Real *own = state + first, *partner = state + partner_first;
    for_each_within(table_mask_, [&](long entry) {
      Vector sums[RUN] = {};
      for_each_within(runs_mask_ & ~table_mask_, [&](long rest) {
        UNROLL for (int k = 0; k < RUN; k++) sums[k] +=
            load(own + entry + rest + k * LANES) * flipped(partner, entry + rest + k * LANES);
      });
      UNROLL for (int k = 0; k < RUN; k++)* table++ = sums[k];
    });
  }

  // Adds table[j] * state[j ^ flip] to product[j].
  KERNEL void add_product(const Real* table, const Real* state, Real* product) const {
    const Real* partner = state + partner_first;
    Real* own = product + first;
    const Segment segment = *this;  // a copy that the stores cannot change
    for_each_within(table_mask_, [&](long entry) {
      Vector weights[RUN];
      UNROLL for (int k = 0; k < RUN; k++) weights[k] = load(table + k * LANES);
      table += RUN * LANES;
      for_each_within(segment.runs_mask_ & ~segment.table_mask_, [&](long rest) {
        UNROLL for (int k = 0; k < RUN; k++) {
          const long index = entry + rest + k * LANES;
          store(own + index, load(own + index) + weights[k] * segment.flipped(partner, index));
        }
      });
    });
  }

  Vector signs_of(const PauliString& string) const {
    return LANE_SIGNS.of[string.lane_mask] * Real(is_odd(string.outer_mask & first) ? -string.sign : string.sign);
  }

 private:
  const long runs_mask_, table_mask_, flip_;
  LaneIndices lanes_;

  INLINE Vector flipped(const Real* partner, long index) const {
    return permuted(load(partner + (index ^ flip_)), lanes_);
  }

  template <class Visit>
  static INLINE void for_each_within(long mask, Visit visit) {
    long index = 0;
    do visit(index);
    while ((index = next_within(index, mask)));
  }
};

class Observable {
 public:
  explicit Observable(const ObservablePlan& plan)
      : plan_(plan),
        segments_((2L << plan.qubits) / (LANES << plan.segment_bits)),
        parts_(parts_for((segments_ + LEAST_SEGMENTS - 1) / LEAST_SEGMENTS)) {}

  // Returns false if memory has run out.
  bool expectations(const Real* state, Real* values) const {
    const Workspace memory(Workspace::SUMS, sizeof(double) * parts_ * plan_.values);
    double* const sums = memory.as<double>();
    if (!sums) return false;
    memset(sums, 0, sizeof(double) * parts_ * plan_.values);
    for_each_segment([&](long number, long part) {
      Vector table[1 << MOST_SEGMENT_BITS];
      for (const FlipGroup& group : plan_.groups) {
        const Segment segment(plan_, group, number);
        // Two segments that are each other's partners give the same sum. Each takes it for half of the groups.
        const bool is_shared = segment.partner_first != segment.first;
        if (is_shared && (segment.first < segment.partner_first) == (&group - plan_.groups.begin()) % 2) continue;
        segment.correlate(state, table);
        walsh_hadamard(table, segment.table_size);
        for (const PauliString& string : group.strings)
          sums[part * plan_.values + string.index] +=
              (1 + is_shared) * sum_of(table[string.table_entry] * segment.signs_of(string));
      }
    });
    for (long index = 0; index < plan_.values; index++) {
      for (long part = 1; part < parts_; part++) sums[index] += sums[part * plan_.values + index];
      values[index] = sums[index];
    }
    return true;
  }

  // JAX's cotangent of the state, given those of the expectations: the conjugate of 2 sum(weight P state).
  void pull_back(const Real* state, const Real* weights, Real* cotangent) const {
    for_each_segment([&](long number, long) {
      Vector table[1 << MOST_SEGMENT_BITS];
      clear(cotangent, number);
      for (const FlipGroup& group : plan_.groups) {
        const Segment segment(plan_, group, number);
        for (long k = 0; k < segment.table_size; k++) table[k] = Vector{};
        for (const PauliString& string : group.strings)
          table[string.table_entry] += 2 * weights[string.index] * segment.signs_of(string) * LANE_SIGNS.of[1];
        walsh_hadamard(table, segment.table_size);
        segment.add_product(reinterpret_cast<const Real*>(table), state, cotangent);
      }
    });
  }

  // The product with a matrix whose tables are given.
  void multiply(const Real* tables, const Real* state, Real* product) const {
    for_each_segment([&](long number, long) {
      clear(product, number);
      for (const FlipGroup& group : plan_.groups) {
        const Segment segment(plan_, group, number);
        segment.add_product(tables + group.table + extracted(segment.first, group.table_mask), state, product);
      }
    });
  }

 private:
  static constexpr long LEAST_SEGMENTS = 8;  // fewer are not worth a thread

  const ObservablePlan& plan_;
  const long segments_, parts_;

  void clear(Real* array, long number) const {
    memset(array + number * (LANES << plan_.segment_bits), 0, sizeof(Vector) << plan_.segment_bits);
  }

  template <class Visit>
  void for_each_segment(const Visit& visit) const {
    const long each = segments_ / parts_;
    pool.for_each(parts_, [&](long part) {
      for (long number = part * each; number < (part + 1) * each; number++) visit(number, part);
    });
  }
};
