// The native state-vector engine: its functions, for NumPy through ctypes and for JAX through XLA's FFI.
//
// Each function checks the sizes of its arrays against the plan. The plan itself is trusted, since Python builds it.
#include "batch.h"
#include "circuit.h"
#include "coordinates.h"
#include "eigenvalues.h"
#include "jumps.h"
#include "observables.h"
#include "overlaps.h"
#include "xla/ffi/api/c_api.h"

namespace {

// plan, numbers, [start] -> state
Error evolve(const Batch& batch) {
  if (batch.count != 3 && batch.count != 4) return BAD_ARRAYS;
  const CircuitPlan& plan = *batch.of<CircuitPlan>(0, 0);
  const bool has_start = batch.count == 4;
  const long reals = 2L << plan.qubits;
  if (!batch[1].has_reals(plan.numbers) || !batch[2].has_reals(reals) || !batch.last().has_reals(reals))
    return BAD_ARRAYS;
  return batch.for_ranges(reals / 2, [&](long first, long end) {
    Circuit circuit(plan);
    for (long member = first; member < end; member++)
      circuit.evolve(batch.of(1, member), has_start ? batch.of(2, member) : nullptr, batch.of(batch.count - 1, member));
    return !circuit.is_out_of_memory;
  });
}

// plan, numbers, state, cotangent -> cotangent of the numbers, cotangent of the start
// The state is the final one if the circuit is unitary, and else the start. Without a start, those arrays are empty.
Error evolve_adjoint(const Batch& batch) {
  if (batch.count != 6) return BAD_ARRAYS;
  const CircuitPlan& plan = *batch.of<CircuitPlan>(0, 0);
  const long reals = 2L << plan.qubits;
  const bool has_start = batch[5].bytes(), has_state = has_start || plan.is_unitary;
  if (!batch[1].has_reals(plan.numbers) || !batch[4].has_reals(plan.numbers) || !batch[3].has_reals(reals))
    return BAD_ARRAYS;
  if (!batch[2].has_reals(has_state ? reals : 0) || !batch[5].has_reals(has_start ? reals : 0)) return BAD_ARRAYS;
  return batch.for_ranges(reals / 2, [&](long first, long end) {
    Circuit circuit(plan);
    for (long member = first; member < end; member++) {
      circuit.differentiate(batch.of(1, member), has_state ? batch.of(2, member) : nullptr, batch.of(3, member),
                            batch.of(4, member), has_start ? batch.of(5, member) : nullptr);
    }
    return !circuit.is_out_of_memory;
  });
}

// plan, numbers, start, change of the numbers, change of the start -> change of the state
// An empty start stands for all qubits 0, and an empty change for none.
Error evolve_tangent(const Batch& batch) {
  if (batch.count != 6) return BAD_ARRAYS;
  const CircuitPlan& plan = *batch.of<CircuitPlan>(0, 0);
  const long reals = 2L << plan.qubits, sizes[] = {0, plan.numbers, reals, plan.numbers, reals, reals};
  for (int index = 1; index < 6; index++)
    if (!batch[index].has_reals(sizes[index]) && (batch[index].bytes() || index == 1 || index == 5)) return BAD_ARRAYS;
  return batch.for_ranges(reals / 2, [&](long first, long end) {
    Circuit circuit(plan);
    for (long member = first; member < end; member++) {
      const auto given = [&](int index) { return batch[index].bytes() ? batch.of(index, member) : nullptr; };
      circuit.push_forward(given(1), given(2), given(3), given(4), given(5));
    }
    return !circuit.is_out_of_memory;
  });
}

// plan, entries, random numbers, state -> state, the pick and the scale of each jump
Error collapse(const Batch& batch) {
  if (batch.count != 6) return BAD_ARRAYS;
  const JumpPlan& plan = *batch.of<JumpPlan>(0, 0);
  const long reals = 2L << plan.qubits, count = plan.jumps.count, real_bytes = sizeof(Real);
  if (batch[1].bytes() < 2 * plan.entries * real_bytes || batch[2].bytes() < plan.draws * real_bytes) return BAD_ARRAYS;
  if (!batch[3].has_reals(reals) || !batch[4].has_reals(reals) || !batch[5].has_reals(2 * count)) return BAD_ARRAYS;
  return batch.for_members(reals / 2, [&](long member) {
    const Workspace spare(Workspace::STATES, count > 1 ? sizeof(Real) * reals : 0);
    Real *const targets[] = {spare.as<Real>(), batch.of(4, member)}, *const outcomes = batch.of(5, member);
    const Real* state = batch.of(3, member);
    for (long k = 0; k < count && targets[0]; state = targets[(count - k++) % 2]) {
      const Real draw = batch.of(2, member)[plan.jumps[k].draw];
      JumpRunner(plan.jumps[k], plan.qubits, batch.of(1, member))
          .run(state, draw, targets[(count - k) % 2], outcomes[2 * k], outcomes[2 * k + 1]);
    }
    return targets[0] != nullptr;
  });
}

// matrix -> its product with its adjoint
Error overlaps(const Batch& batch) {
  if (batch.count != 2) return BAD_ARRAYS;
  const long rows = lround(sqrt(batch[1].bytes() / (2 * sizeof(Real))));
  const long reals = rows ? batch[0].bytes() / sizeof(Real) / rows : 0;
  if (!reals || reals % LANES || !batch[0].has_reals(rows * reals) || !batch[1].has_reals(2 * rows * rows))
    return BAD_ARRAYS;
  return batch.for_members(rows * reals / 2, [&](long member) {
    Overlaps(rows, reals, batch.of(0, member), batch.of(1, member)).compute();
    return true;
  });
}

// matrix -> eigenvalues
Error eigenvalues(const Batch& batch) {
  if (batch.count != 2) return BAD_ARRAYS;
  const long size = batch[1].bytes() / sizeof(Real);
  if (!size || !batch[0].has_reals(2 * size * size)) return BAD_ARRAYS;
  return batch.for_members(size * size < 1 << 16 ? size * size : 1 << 16, [&](long member) {
    return Eigenvalues(size).compute(batch.of(0, member), batch.of(1, member));
  });
}

// plan, state -> expectations
Error expectations(const Batch& batch) {
  if (batch.count != 3) return BAD_ARRAYS;
  const ObservablePlan& plan = *batch.of<ObservablePlan>(0, 0);
  if (!batch[1].has_reals(2L << plan.qubits) || !batch[2].has_reals(plan.values)) return BAD_ARRAYS;
  return batch.for_members(1L << plan.qubits, [&](long member) {
    return Observable(plan).expectations(batch.of(1, member), batch.of(2, member));
  });
}

// plan, state, cotangent of the expectations -> cotangent of the state
Error expectations_adjoint(const Batch& batch) {
  if (batch.count != 4) return BAD_ARRAYS;
  const ObservablePlan& plan = *batch.of<ObservablePlan>(0, 0);
  const long reals = 2L << plan.qubits;
  if (!batch[1].has_reals(reals) || !batch[2].has_reals(plan.values) || !batch[3].has_reals(reals)) return BAD_ARRAYS;
  return batch.for_members(reals / 2, [&](long member) {
    Observable(plan).pull_back(batch.of(1, member), batch.of(2, member), batch.of(3, member));
    return true;
  });
}

// plan, tables, state -> product
Error table_product(const Batch& batch) {
  if (batch.count != 4) return BAD_ARRAYS;
  const ObservablePlan& plan = *batch.of<ObservablePlan>(0, 0);
  const long reals = 2L << plan.qubits;
  if (!batch[1].has_reals(plan.values) || !batch[2].has_reals(reals) || !batch[3].has_reals(reals)) return BAD_ARRAYS;
  return batch.for_members(reals / 2, [&](long member) {
    Observable(plan).multiply(batch.of(1, member), batch.of(2, member), batch.of(3, member));
    return true;
  });
}

// rows and columns in turn, values, state -> product
Error coordinate_product(const Batch& batch) {
  if (batch.count != 4) return BAD_ARRAYS;
  const long index_bytes = batch[0].item_bytes, entries = batch[0].bytes() / (2 * index_bytes);
  const long size = batch[2].bytes() / (2 * sizeof(Real));
  if ((index_bytes != 4 && index_bytes != 8) || !batch[1].has_reals(2 * entries) || !batch[3].has_reals(2 * size))
    return BAD_ARRAYS;
  return batch.for_members(entries, [&](long member) {
    const Real *values = batch.of(1, member), *state = batch.of(2, member);
    Real* const product = batch.of(3, member);
    if (index_bytes == 4)
      return multiply_coordinates(entries, batch.of<int32_t>(0, member), values, size, state, product);
    return multiply_coordinates(entries, batch.of<int64_t>(0, member), values, size, state, product);
  });
}

using Function = Error (*)(const Batch&);

Error checked(Function function, const Batch& batch) {
  return batch.count > 0 && batch.is_consistent() ? function(batch) : BAD_ARRAYS;
}

Array array_of(const void* buffer) {
  const XLA_FFI_Buffer& own = *static_cast<const XLA_FFI_Buffer*>(buffer);
  long item_bytes = 1;
  switch (own.dtype) {
    case XLA_FFI_DataType_S32:
    case XLA_FFI_DataType_F32: item_bytes = 4; break;
    case XLA_FFI_DataType_S64:
    case XLA_FFI_DataType_F64:
    case XLA_FFI_DataType_C64: item_bytes = 8; break;
    case XLA_FFI_DataType_C128: item_bytes = 16; break;
    default: break;
  }
  return {own.data, own.dims, own.rank, item_bytes};
}

XLA_FFI_Error* handle(Function function, XLA_FFI_CallFrame* frame) {
  // XLA first asks each handler which version of the interface it was built for.
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata* metadata = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)->metadata;
    metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
    metadata->traits = 0;
    return nullptr;
  }
  Array arrays[MOST_ARRAYS];
  int count = 0;
  if (frame->args.size + frame->rets.size <= MOST_ARRAYS) {
    for (long k = 0; k < frame->args.size; k++) arrays[count++] = array_of(frame->args.args[k]);
    for (long k = 0; k < frame->rets.size; k++) {
      const Array& result = arrays[count++] = array_of(frame->rets.rets[k]);
      ask_for_huge_pages(result.data, result.bytes_of_batch());
    }
  }
  const Error error = checked(function, {arrays, count});
  if (!error) return nullptr;
  XLA_FFI_Error_Create_Args report{XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr, error,
                                   XLA_FFI_Error_Code_INVALID_ARGUMENT};
  if (error == OUT_OF_MEMORY) report.errc = XLA_FFI_Error_Code_RESOURCE_EXHAUSTED;
  return frame->api->XLA_FFI_Error_Create(&report);
}

const int fork_handler = pthread_atfork(nullptr, nullptr, [] { pool.reset_after_fork(); });

}  // namespace

#define PUBLIC extern "C" __attribute__((visibility("default")))
#define EXPORT(function)                                                                                       \
  PUBLIC Error numpy_##function(const Array* arrays, int count) { return checked(function, {arrays, count}); } \
  PUBLIC XLA_FFI_Error* xla_##function(XLA_FFI_CallFrame* frame) { return handle(function, frame); }

EXPORT(evolve)
EXPORT(evolve_adjoint)
EXPORT(evolve_tangent)
EXPORT(collapse)
EXPORT(overlaps)
EXPORT(eigenvalues)
EXPORT(expectations)
EXPORT(expectations_adjoint)
EXPORT(table_product)
EXPORT(coordinate_product)

PUBLIC void set_threads(int threads) { pool.threads = threads; }
