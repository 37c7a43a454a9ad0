// Runs a whole circuit on one state, and computes its derivatives: in forward mode, or by the adjoint method.
#pragma once
#include "coefficients.h"
#include "stage.h"
#include "threads.h"
#include "workspace.h"

class Circuit {
 public:
  explicit Circuit(const CircuitPlan& plan)
      : plan_(plan),
        reals_(2L << plan.qubits),
        coefficients_(Workspace::COEFFICIENTS, sizeof(Real) * plan.coefficients) {}

  bool is_out_of_memory = false;

  // Without a start, all qubits start as 0.
  void evolve(const Real* numbers, const Real* start, Real* state) {
    if (prepare(numbers)) forward(0, plan_.stages.count, start, state);
  }

  // `state` is the final one if the circuit is unitary, and else the start. Without a start, `of_start` is null.
  void differentiate(const Real* numbers, const Real* state, const Real* cotangent, Real* of_numbers, Real* of_start) {
    const int stages = plan_.stages.count;
    const long spare_states = stages == 1 ? 0 : plan_.is_unitary ? 1 : checkpoints();
    const long own_cotangents = stages > 1 && !of_start;
    const Workspace states(Workspace::STATES, sizeof(Real) * reals_ * (spare_states + own_cotangents));
    const long total_sums = plan_.coefficients + plan_.numbers;
    const Workspace sums(Workspace::SUMS, sizeof(double) * (total_sums + most_partial_sums()));
    if (!prepare(numbers) || !exists(states.as<Real>()) || !exists(sums.as<double>())) return;

    gradient_ = sums.as<double>(), partial_sums_ = gradient_ + total_sums;
    memset(gradient_, 0, sizeof(double) * total_sums);
    Real* const spare = states.as<Real>();
    cotangent_ = cotangent, of_start_ = of_start;
    earlier_cotangent_ = of_start ? of_start : spare + reals_ * spare_states;
    if (plan_.is_unitary) {
      for (int index = stages - 1; index >= 0; index--, state = spare) backward(index, state, index ? spare : nullptr);
    } else {
      backward_from_checkpoint(0, stages, state, spare, spare_states);
    }
    double* const totals = gradient_ + plan_.coefficients;
    Coefficients(plan_, numbers).pull_back(gradient_, totals);
    for (int slot = 0; slot < plan_.numbers; slot++) of_numbers[slot] = totals[slot];
  }

  // Computes how the state changes with the numbers and the start. Any of the three inputs after `numbers` may be null.
  void push_forward(const Real* numbers, const Real* start, const Real* of_numbers, const Real* of_start,
                    Real* change) {
    // A column of a Jacobian changes one number, so most layers have nothing to do, or only carry the change along.
    if (is_zero(of_start, reals_)) of_start = nullptr;
    if (is_zero(of_numbers, plan_.numbers)) {
      if (of_start) evolve(numbers, of_start, change);
      else memset(change, 0, sizeof(Real) * reals_);
      return;
    }
    const Workspace changes(Workspace::CHANGES, sizeof(Real) * plan_.coefficients);
    const Workspace state(Workspace::STATES, plan_.stages.count > 1 ? sizeof(Real) * reals_ : 0);
    if (!prepare(numbers) || !exists(changes.as<Real>()) || !exists(state.as<Real>())) return;
    Coefficients(plan_, numbers).push_forward(of_numbers, changes.as<Real>());
    for (const Stage& stage : plan_.stages) {
      const Forward arrays{start, of_start, &stage + 1 < plan_.stages.end() ? state.as<Real>() : nullptr, change};
      for_each_tile(stage, tiles_of(stage), StageRunner::bytes_for_changes(stage), [&](StageRunner runner, long) {
        runner.push_forward(arrays, changes.as<Real>() + stage.first_coefficient);
      });
      start = state.as<Real>(), of_start = change;
    }
  }

 private:
  static bool is_zero(const Real* numbers, long count) {
    for (long k = 0; numbers && k < count; k++)
      if (numbers[k] != 0) return false;
    return true;
  }

  // A circuit that cannot be undone keeps a state for each stage within these limits, and recomputes beyond them.
  static constexpr long CHECKPOINT_BYTES = 64 << 20, MOST_CHECKPOINTS = 64;

  const CircuitPlan& plan_;
  const long reals_;
  const Workspace coefficients_;
  const Real* prepared_for_ = nullptr;
  // On the way back:
  double *gradient_ = nullptr, *partial_sums_ = nullptr;
  const Real* cotangent_ = nullptr;
  Real *earlier_cotangent_ = nullptr, *of_start_ = nullptr;

  bool exists(const void* memory) {
    if (!memory) __atomic_store_n(&is_out_of_memory, true, __ATOMIC_RELAXED);
    return memory;
  }

  // The members of a batch often share their numbers.
  bool prepare(const Real* numbers) {
    if (!exists(coefficients_.as<Real>())) return false;
    if (numbers != prepared_for_) Coefficients(plan_, prepared_for_ = numbers).compute(coefficients_.as<Real>());
    return true;
  }

  long outer_mask(const Stage& stage) const { return ((1L << plan_.qubits) - 1) & ~long(stage.tile_mask); }
  long tiles_of(const Stage& stage) const { return 1L << __builtin_popcountl(outer_mask(stage)); }

  long most_partial_sums() const {
    long most = 0;
    for (const Stage& stage : plan_.stages)
      if (const long sums = parts_for(tiles_of(stage)) * stage.coefficients; sums > most) most = sums;
    return most;
  }

  long checkpoints() const {
    const long all = plan_.stages.count - 1, for_halving = 64 - __builtin_clzl(all);
    long count = CHECKPOINT_BYTES / (sizeof(Real) * reals_);
    if (count > MOST_CHECKPOINTS) count = MOST_CHECKPOINTS;
    if (count < for_halving) count = for_halving;
    return count < all ? count : all;
  }

  template <class Run>
  void for_each_tile(const Stage& stage, long tiles, long bytes, const Run& run) {
    const long parts = parts_for(tiles);
    pool.for_each(parts, [&](long part) {
      const Workspace memory(Workspace::TILE, bytes);
      if (!exists(memory.as<char>())) return;
      const Real* coefficients = coefficients_.as<Real>() + stage.first_coefficient;
      for (long tile = part * (tiles / parts); tile < (part + 1) * (tiles / parts); tile++)
        run(StageRunner(stage, memory.as<char>(), deposited(tile, outer_mask(stage)), coefficients), part);
    });
  }

  void forward(int first, int last, const Real* from, Real* to) {
    for (int index = first; index < last; index++, from = to) {
      const Stage& stage = plan_.stages[index];
      for_each_tile(stage, tiles_of(stage), StageRunner::bytes_needed(stage, true),
                    [&](StageRunner runner, long) { runner.forward(from, to); });
    }
  }

  void backward(int index, const Real* state, Real* earlier_state) {
    const Stage& stage = plan_.stages[index];
    const Backward arrays{state, cotangent_, earlier_state, index ? earlier_cotangent_ : of_start_};
    // From all qubits 0, the first stage has zeros in all tiles but the first.
    const long tiles = index || of_start_ ? tiles_of(stage) : 1, parts = parts_for(tiles);
    memset(partial_sums_, 0, sizeof(double) * parts * stage.coefficients);
    for_each_tile(stage, tiles, StageRunner::bytes_needed(stage, false), [&](StageRunner runner, long part) {
      runner.backward(arrays, plan_.is_unitary, partial_sums_ + part * stage.coefficients);
    });
    for (long part = 0; part < parts; part++)
      for (long k = 0; k < stage.coefficients; k++)
        gradient_[stage.first_coefficient + k] += partial_sums_[part * stage.coefficients + k];
    cotangent_ = earlier_cotangent_;
  }

  // Goes back through the stages from `last` to `first`, given the state before `first` and room for some more.
  void backward_from_checkpoint(int first, int last, const Real* state, Real* spare, long room) {
    if (last - first == 1) return backward(first, state, nullptr);
    const int middle = room >= last - first - 1 ? first + 1 : (first + last) / 2;
    forward(first, middle, state, spare);
    backward_from_checkpoint(middle, last, spare, spare + reals_, room - 1);
    backward_from_checkpoint(first, middle, state, spare, room);
  }
};
