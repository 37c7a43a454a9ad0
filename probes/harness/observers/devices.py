"""The devices that a script has used, and the peak of their memory. Nothing here starts a device."""

import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Devices:
    names: str = ""  # such as "2 x NVIDIA H100"
    peak_bytes: int = 0  # of the fullest one; a CPU has no figure
    limit_bytes: int = 0


def _of_jax() -> Devices | None:
    bridge = sys.modules.get("jax._src.xla_bridge")
    if not (bridge and bridge._backends):  # its function for this would wait while another thread starts them
        return None
    jax = sys.modules["jax"]
    stats = [device.memory_stats() or {} for device in jax.local_devices() if device.platform != "cpu"]
    peak, limit = (max((x.get(key, 0) for x in stats), default=0) for key in ("peak_bytes_in_use", "bytes_limit"))
    return Devices(f"{jax.device_count()} x {jax.devices()[0].device_kind}", peak, limit)


def _of_torch() -> Devices | None:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if not (cuda and cuda.is_initialized()):
        return None
    peak, first = max(map(cuda.max_memory_allocated, range(cuda.device_count()))), cuda.get_device_properties(0)
    return Devices(f"{cuda.device_count()} x {first.name}", peak, first.total_memory) if peak else None


def _of_tensorflow() -> Devices | None:
    eager = sys.modules.get("tensorflow.python.eager.context")
    if not (eager and getattr(eager.context_safe(), "_initialized", False)):
        return None
    config = sys.modules["tensorflow"].config
    if not (gpus := config.list_logical_devices("GPU")):
        return None
    peak = max(config.experimental.get_memory_info(gpu.name)["peak"] for gpu in gpus)
    name = config.experimental.get_device_details(config.list_physical_devices("GPU")[0]).get("device_name", "GPU")
    return Devices(f"{len(gpus)} x {name}", peak) if peak else None


def in_use() -> Devices:
    """Return the devices of the framework that has held the most on them."""
    found = max(filter(None, (_of_jax(), _of_torch(), _of_tensorflow())), key=lambda x: x.peak_bytes, default=Devices())
    backend = getattr(sys.modules.get("tensorcircuit"), "backend", None)
    # Circuits on NumPy take the host's memory, whatever else the script keeps on a device.
    return Devices(found.names) if getattr(backend, "name", "") == "numpy" else found
