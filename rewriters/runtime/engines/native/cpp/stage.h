// Runs the passes of one stage on one tile, forward or backward.
//
// Between stages the state is in TensorCircuit's own order, so a circuit can start from any array and end in one.
#pragma once
#include <string.h>

#include "matrices.h"
#include "phases.h"
#include "rotations.h"

// The arrays that a stage reads and writes on the way back. JAX's cotangents are the conjugates of gradients.
struct Backward {
  const Real* state;  // after the stage if the circuit is unitary, else before it; null for all qubits 0
  const Real* cotangent;
  Real* earlier_state;      // null if it is not needed
  Real* earlier_cotangent;  // likewise
};

// The arrays of a stage in forward mode.
struct Forward {
  const Real* state;   // null for all qubits 0
  const Real* change;  // null for none
  Real* later_state;   // null if it is not needed
  Real* later_change;
};

class StageRunner {
 public:
  StageRunner(const Stage& stage, char* memory, long outer, const Real* coefficients)
      : stage_(stage), stride_(stride_of(stage)), tile_{memory, nullptr, outer, 0, coefficients, nullptr} {}

  static long bytes_needed(const Stage& stage, bool is_forward) {
    return stride_of(stage) * (is_forward ? 1 : 2 + stage.snapshots);
  }

  // The state, its change, room for one variation of it, and a copy of the coefficients.
  static long bytes_for_changes(const Stage& stage) { return 3 * stride_of(stage) + sizeof(Real) * stage.coefficients; }

  // Without `from`, all qubits start as 0.
  void forward(const Real* from, Real* to) {
    if (!from && tile_.outer) return clear(to);
    read_start(from);
    for (const Pass& pass : stage_.passes) run_forward(pass);
    write<false>(tile_.state, to, 1);
  }

  void push_forward(const Forward& arrays, const Real* changes) {
    char *const state = tile_.state, *const change = state + stride_;
    read_start(arrays.state);
    if (arrays.change) read<true>(arrays.change, change, 1);
    else memset(change, 0, bytes_of(stage_));
    for (const Pass& pass : stage_.passes) {
      if (pass.kind != Pass::FLIP) run_on(change, pass, tile_.coefficients);
      if (pass.is_variable && pass.outer.holds(tile_.outer)) add_variations(pass, changes + pass.coefficient);
      run_forward(pass);
    }
    if (arrays.later_state) write<false>(state, arrays.later_state, 1);
    write<false>(change, arrays.later_change, 1);
  }

  void backward(const Backward& arrays, bool is_unitary, double* gradient) {
    tile_.cotangent = tile_.state, tile_.state += stride_, tile_.gradient = gradient;
    if (is_unitary) {
      for (const Pass& pass : stage_.passes)
        if (pass.kind == Pass::FLIP) run_forward(pass);
      read<false>(arrays.state, tile_.state, 1);
    } else {
      read_start(arrays.state);
      for (const Pass& pass : stage_.passes) {
        if (needs_snapshot(pass)) memcpy(tile_.state + stride_, tile_.state, bytes_of(stage_)), tile_.state += stride_;
        run_forward(pass);
      }
    }
    read<false>(arrays.cotangent, tile_.cotangent, -1);
    for (int index = stage_.passes.count - 1; index >= 0; index--) {
      if (needs_snapshot(stage_.passes[index])) tile_.state -= stride_;
      run_backward(stage_.passes[index]);
    }
    if (arrays.earlier_state) write<true>(tile_.state, arrays.earlier_state, 1);
    if (arrays.earlier_cotangent) write<true>(tile_.cotangent, arrays.earlier_cotangent, -1);
  }

 private:
  // A tile lies in short runs all over the state, which the CPU's own prefetcher does not follow.
  static constexpr int PREFETCHED_BLOCKS = 2048 / sizeof(Block);

  const Stage& stage_;
  const long stride_;
  Tile tile_;

  static long bytes_of(const Stage& stage) { return sizeof(Block) << stage.final_steps.count; }

  // Not a power of two, so that the state and its cotangent fall into different cache sets.
  static long stride_of(const Stage& stage) { return bytes_of(stage) + 1280; }

  bool needs_snapshot(const Pass& pass) const { return !pass.is_unitary && pass.outer.holds(tile_.outer); }

  // Visits each block's address in the tile and its place in the array, before the first pass or after the last.
  template <bool is_start, class Number, class Visit>
  INLINE void for_each_block(Number* array, Visit visit) const {
    const long mask = stage_.tile_mask & ~long(LANES - 1);
    Number* const first = array + 2 * tile_.outer;
    long index = 0, ahead = 0, start_address = 0;
    for (int k = 0; k < PREFETCHED_BLOCKS; k++) ahead = next_within(ahead, mask);
    for_each_address(stage_.final_steps, tile_.origin, [&](long final_address) {
      UNROLL for (unsigned byte = 0; byte < sizeof(Block); byte += 64)
          __builtin_prefetch(first + 2 * ahead + byte / sizeof(Real));
      visit(is_start ? start_address : final_address, first + 2 * index);
      index = next_within(index, mask), ahead = next_within(ahead, mask), start_address += sizeof(Block);
    });
  }

  template <bool is_start>
  KERNEL void read(const Real* array, char* blocks, Real imaginary_sign) const {
    for_each_block<is_start>(array, [=](long address, const Real* place) {
      const Block block = load_block(place);
      Tile::at(blocks, address) = {block.re, imaginary_sign * block.im};
    });
  }

  template <bool is_start>
  KERNEL void write(char* blocks, Real* array, Real imaginary_sign) const {
    for_each_block<is_start>(array, [=](long address, Real* place) {
      const Block block = Tile::at(blocks, address);
      store_block(place, {block.re, imaginary_sign * block.im});
    });
  }

  void clear(Real* array) const {
    for_each_block<true>(array, [](long, Real* place) { store_block(place, Block()); });
  }

  void read_start(const Real* array) {
    if (array) return read<true>(array, tile_.state, 1);
    memset(tile_.state, 0, bytes_of(stage_));
    Tile::at(tile_.state, 0).re[0] = tile_.outer == 0;
  }

  void run_on(char* blocks, const Pass& pass, const Real* coefficients) const {
    StageRunner other = *this;
    other.tile_.state = blocks, other.tile_.coefficients = coefficients;
    other.run_forward(pass);
  }

  // The derivative of a pass is the same pass with other coefficients, so forward mode needs no kernels of its own.
  void add_variations(const Pass& pass, const Real* changes) const {
    char *const change = tile_.state + stride_, *const varied = change + stride_;
    Real *const all = reinterpret_cast<Real*>(varied + stride_), *const own = all + pass.coefficient;
    const auto add = [&](Real weight) {
      memcpy(varied, tile_.state, bytes_of(stage_));
      run_on(varied, pass, all);
      for (unsigned long k = 0; k < bytes_of(stage_) / sizeof(Vector); k++)
        reinterpret_cast<Vector*>(change)[k] += weight * reinterpret_cast<Vector*>(varied)[k];
    };
    if (pass.kind == Pass::ROTATIONS || pass.kind == Pass::PHASES) {
      const int count = pass.kind == Pass::PHASES ? pass.terms.count : __builtin_ctz(pass.corners.count);
      const Real* const angles = tile_.coefficients + pass.coefficient;
      for (int k = 0; k < 2 * count; k += 2) {
        if (changes[k] == 0) continue;
        memcpy(own, angles, sizeof(Real) * 2 * count);
        own[k] = -angles[k + 1], own[k + 1] = angles[k];  // a quarter turn further
        add(changes[k]);
      }
    } else if (pass.kind == Pass::MATRIX || pass.kind == Pass::PARITY_MATRIX) {
      const int count = 2 * pass.corners.count * pass.corners.count;
      bool is_changed = false;
      for (int k = 0; k < count; k++) is_changed |= (own[k] = changes[k]) != 0;
      if (!is_changed) return;
      add(1);
      // Where its controls do not hold, the pass has left the state as it was, and that part does not change.
      const bool has_controls =
          pass.lanes.mask || pass.corners.count << pass.steps.count < 1 << stage_.final_steps.count;
      if (has_controls) memset(own, 0, sizeof(Real) * count), add(-1);
    }
  }

  __attribute__((noinline)) void run_forward(const Pass& pass) {
    if (!pass.outer.holds(tile_.outer)) return;
    switch (pass.kind) {
      case Pass::ROTATIONS: return run_rotations<true>(pass, tile_);
      case Pass::PHASES: return phases_forward(pass, tile_);
      case Pass::FLIP: tile_.origin ^= pass.address; return;
      case Pass::TRANSPOSE: return exchange_lanes(pass, tile_.state, tile_.origin);
      case Pass::MATRIX:
      case Pass::PARITY_MATRIX: return matrix_forward(pass, tile_);
    }
  }

  void run_backward(const Pass& pass) {
    if (!pass.outer.holds(tile_.outer)) return;
    switch (pass.kind) {
      case Pass::ROTATIONS: return run_rotations<false>(pass, tile_);
      case Pass::PHASES: return phases_backward(pass, tile_);
      case Pass::FLIP: tile_.origin ^= pass.address; return;
      case Pass::TRANSPOSE:
        exchange_lanes(pass, tile_.state, tile_.origin);
        return exchange_lanes(pass, tile_.cotangent, tile_.origin);
      case Pass::MATRIX:
      case Pass::PARITY_MATRIX: return matrix_backward(pass, tile_);
    }
  }
};
