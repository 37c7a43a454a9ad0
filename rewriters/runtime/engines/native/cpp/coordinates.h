// The product of a state with the Hermitian part of a matrix in coordinate form. As in JAX, indices out of range are
// padding.
#pragma once
#include <string.h>

#include "simd.h"
#include "threads.h"
#include "workspace.h"

// TensorCircuit lists a Pauli sum by diagonals: the rows count up, and each column is its row XOR one mask.
// Returns false unless the next LANES entries are such a run.
template <class Index>
INLINE bool add_diagonal_run(const Index* indices, const Real* values, long size, const Real* state, Real* product) {
  const Index row = indices[0], flip = row ^ indices[1];
  Index differences = row % LANES;
  for (int lane = 0; lane < LANES; lane++)
    differences |= (indices[2 * lane] ^ (row + lane)) | (indices[2 * lane + 1] ^ (row + lane) ^ flip);
  const long column = (row ^ flip) & -LANES;
  if (differences || (row | column) < 0 || row + LANES > size || column + LANES > size) return false;

  LaneIndices lanes;
  for (int lane = 0; lane < LANES; lane++) lanes[lane] = lane ^ (flip & (LANES - 1));
  const auto flipped = [&](Block block) { return Block{permuted(block.re, lanes), permuted(block.im, lanes)}; };
  const auto add = [&](long at, Block entry, Block amplitude) {
    const Block sum = load_block(product + 2 * at);
    store_block(product + 2 * at, {sum.re + (entry.re * amplitude.re - entry.im * amplitude.im) / 2,
                                   sum.im + (entry.re * amplitude.im + entry.im * amplitude.re) / 2});
  };
  const Block entry = load_block(values);
  add(row, entry, flipped(load_block(state + 2 * column)));
  add(column, flipped({entry.re, -entry.im}), flipped(load_block(state + 2 * row)));
  return true;
}

template <class Index>
KERNEL void add_entries(long first, long end, const Index* indices, const Real* values, long size, const Real* state,
                        Real* product) {
  for (long k = first; k < end; k++) {
    if (k % LANES == 0 && k + LANES <= end && add_diagonal_run(indices + 2 * k, values + 2 * k, size, state, product)) {
      k += LANES - 1;
      continue;
    }
    const unsigned long row = indices[2 * k], column = indices[2 * k + 1];
    if (row >= static_cast<unsigned long>(size) || column >= static_cast<unsigned long>(size)) continue;
    const Real re = values[2 * k] / 2, im = values[2 * k + 1] / 2;
    const Real row_re = state[2 * row], row_im = state[2 * row + 1];
    const Real column_re = state[2 * column], column_im = state[2 * column + 1];
    product[2 * row] += re * column_re - im * column_im, product[2 * row + 1] += re * column_im + im * column_re;
    product[2 * column] += re * row_re + im * row_im, product[2 * column + 1] += re * row_im - im * row_re;
  }
}

// Returns false if memory has run out.
template <class Index>
bool multiply_coordinates(long entries, const Index* indices, const Real* values, long size, const Real* state,
                          Real* product) {
  // Each part sums into a state of its own, which pays only if there are many entries for each row.
  constexpr long LEAST_ENTRIES = 1 << 17, ENTRIES_PER_ROW = 8, MOST = 8;
  long parts = entries < LEAST_ENTRIES ? 1 : entries / (ENTRIES_PER_ROW * size + 1);
  parts = parts < 1 ? 1 : parts > MOST ? MOST : parts;
  const Workspace spare(Workspace::STATES, sizeof(Real) * 2 * size * (parts - 1));
  if (!spare.as<Real>()) return false;
  const auto sums = [&](long part) { return part ? spare.as<Real>() + 2 * size * (part - 1) : product; };
  pool.for_each(parts, [&](long part) {
    memset(sums(part), 0, sizeof(Real) * 2 * size);
    add_entries(part * entries / parts, (part + 1) * entries / parts, indices, values, size, state, sums(part));
  });
  for (long part = 1; part < parts; part++)
    for (long k = 0; k < 2 * size; k++) product[k] += sums(part)[k];
  return true;
}
