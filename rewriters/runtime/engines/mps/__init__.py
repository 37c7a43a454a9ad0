"""Engines that keep a matrix product state: one tensor for each qubit, with axes left bond, qubit and right bond."""
