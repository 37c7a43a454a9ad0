// The tables that Python hands to the engine. plan_format.py writes them, and explains each field.
#pragma once
#include <stdint.h>

// Plans are arrays of 32-bit words, so a double may start at any of them.
typedef double Double __attribute__((aligned(4)));

template <class Item>
struct List {
  int32_t offset, count;  // the items start `offset` words after this list
  const Item* begin() const { return reinterpret_cast<const Item*>(reinterpret_cast<const int32_t*>(this) + offset); }
  const Item* end() const { return begin() + count; }
  const Item& operator[](long index) const { return begin()[index]; }
};

struct Summand {
  int32_t slot;
  Double weight;
};

struct Angle {
  int32_t coefficient;
  List<Summand> summands;
};

struct Constant {
  Double re[16], im[16];
};

struct Generator {
  int32_t slot, constant;
};

struct Factor {
  enum Kind : int32_t { FORM, ENTRIES, EXPONENTIAL } kind;
  int32_t slot, constant;
  Double rate;
  List<int32_t> entries;
  List<Generator> generators;
};

struct Product {
  int32_t coefficient, side, is_variable, slot;
  List<Factor> factors;
};

struct PhaseTerm {
  int32_t table_mask, lane_mask, outer_mask;
};

struct Condition {
  int32_t mask, value;
  bool holds(long index) const { return (index & mask) == value; }
};

struct Pass {
  enum Kind : int32_t { ROTATIONS, PHASES, FLIP, TRANSPOSE, MATRIX, PARITY_MATRIX } kind;
  int32_t coefficient;
  List<int32_t> corners, steps;
  int32_t x_rotations, address, is_variable, is_unitary;
  Condition outer, lanes;
  List<PhaseTerm> terms;
};

struct Stage {
  int32_t tile_mask, first_coefficient, coefficients, snapshots;
  List<Pass> passes;
  List<int32_t> final_steps;
};

struct CircuitPlan {
  int32_t qubits, numbers, imaginary, coefficients, is_unitary;
  List<Constant> constants;
  List<Angle> angles;
  List<Product> products;
  List<Stage> stages;
};

struct Jump {
  int32_t first_mask, second_mask, operators, slot, draw;
};

struct JumpPlan {
  int32_t qubits, entries, draws;
  List<Jump> jumps;
};

struct PauliString {
  int32_t index, sign, table_entry, lane_mask, outer_mask;
};

struct FlipGroup {
  int32_t flip, table_mask, table;
  List<PauliString> strings;
};

struct ObservablePlan {
  int32_t qubits, segment_bits, values;
  List<FlipGroup> groups;
};
