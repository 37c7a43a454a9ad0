"""The engine that runs a tape in C++, on CPUs. docs/engines.md explains how."""
