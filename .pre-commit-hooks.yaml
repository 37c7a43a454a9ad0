- id: tc-optimize-review
  name: tc-optimize review
  description: Finds slow TensorCircuit code and silent traps, without running anything.
  entry: tc-optimize review
  language: python
  types_or: [python, jupyter]
  require_serial: true
