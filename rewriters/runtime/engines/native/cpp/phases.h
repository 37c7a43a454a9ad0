// Any number of diagonal gates in one pass. Each term is exp(i angle Z...Z).
//
// A table holds the product of the terms for each value of a few of the tile's qubits. The corners of the pass
// are the steps through those qubits, and its steps go through the others. Terms are sorted by their table mask.
#pragma once
#include "tile.h"

constexpr int MOST_TABLE_BITS = 7;  // as in tile_passes.py

INLINE Block times(Block a, Block b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }

INLINE Vector signs_of(const PhaseTerm& term, const Tile& tile) {
  const Vector signs = LANE_SIGNS.of[term.lane_mask];
  return is_odd(term.outer_mask & tile.outer) ? -signs : signs;
}

// The table doubles only when a term needs another qubit, so most terms touch few entries.
KERNEL inline void fill_phase_table(const Pass& pass, const Tile& tile, Real direction, Block* table) {
  table[0] = {Vector{} + Real(1), Vector{}};
  long size = 1;
  const Real* angle = tile.coefficients + pass.coefficient;
  for (const PhaseTerm& term : pass.terms) {
    const long mask = term.table_mask;
    for (; size <= mask; size *= 2)
      for (long k = 0; k < size; k++) table[size + k] = table[k];
    const Vector cosine = Vector{} + angle[0], sine = signs_of(term, tile) * (direction * angle[1]);
    const Vector sines[2] = {sine, -sine};
    for (long k = 0; k < size; k++) table[k] = times(table[k], {cosine, sines[is_odd(k & mask)]});
    angle += 2;
  }
}

KERNEL inline void phases_forward(const Pass& pass, const Tile& tile) {
  Block table[1 << MOST_TABLE_BITS], *entry = table;
  fill_phase_table(pass, tile, 1, table);
  char* const state = tile.state;
  for_each_address(pass.corners, tile.origin, [&](long first) {
    const Block phase = *entry++;
    for_each_address(pass.steps, first, [=](long address) {
      Block& block = Tile::at(state, address);
      block = times(block, phase);
    });
  });
}

// The gradient of a term is a signed sum of `overlaps`. Qubits that no earlier term has are summed out on the way.
KERNEL inline void add_phase_gradients(const Pass& pass, const Tile& tile, Vector* overlaps) {
  long size = 1L << pass.corners.count;
  for (int index = pass.terms.count - 1; index >= 0; index--) {
    const PhaseTerm& term = pass.terms[index];
    const long mask = term.table_mask;
    for (; size / 2 > mask; size /= 2)
      for (long k = 0; k < size / 2; k++) overlaps[k] += overlaps[k + size / 2];
    const Vector signs[2] = {signs_of(term, tile), -signs_of(term, tile)};
    Vector sum = {};
    for (long k = 0; k < size; k++) sum += overlaps[k] * signs[is_odd(k & mask)];
    tile.gradient[pass.coefficient + 2 * index] += sum_of(sum);
  }
}

KERNEL inline void phases_backward(const Pass& pass, const Tile& tile) {
  Block table[1 << MOST_TABLE_BITS];
  Vector overlaps[1 << MOST_TABLE_BITS];
  fill_phase_table(pass, tile, -1, table);
  char *const state = tile.state, *const cotangent = tile.cotangent;
  long entry = 0;
  for_each_address(pass.corners, tile.origin, [&](long first) {
    const Block phase = table[entry];
    Vector plus = {}, minus = {};
    for_each_address(pass.steps, first, [&](long address) {
      const Block value = Tile::at(state, address), weight = Tile::at(cotangent, address);
      plus += weight.im * value.re, minus += weight.re * value.im;
      Tile::at(state, address) = times(value, phase), Tile::at(cotangent, address) = times(weight, phase);
    });
    overlaps[entry++] = plus - minus;
  });
  if (pass.is_variable) add_phase_gradients(pass, tile, overlaps);
}
