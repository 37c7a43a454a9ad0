// The native state-vector engine: its functions, for NumPy through ctypes and for JAX through XLA's FFI.
//
// Each function checks the sizes of its arrays against the plan. The plan itself is trusted, since Python builds it.
#include "batch.h"
#include "circuit.h"
#include "observables.h"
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
  // Each member runs on one thread, so even large ones are shared out.
  return batch.for_members(entries < 1 << 16 ? entries : 1 << 16, [&](long member) {
    const Real *values = batch.of(1, member), *state = batch.of(2, member);
    if (index_bytes == 4)
      multiply_coordinates(entries, batch.of<int32_t>(0, member), values, size, state, batch.of(3, member));
    else multiply_coordinates(entries, batch.of<int64_t>(0, member), values, size, state, batch.of(3, member));
    return true;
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
    for (long k = 0; k < frame->rets.size; k++) arrays[count++] = array_of(frame->rets.rets[k]);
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
EXPORT(expectations)
EXPORT(expectations_adjoint)
EXPORT(table_product)
EXPORT(coordinate_product)

PUBLIC void set_threads(int threads) { pool.threads = threads; }
