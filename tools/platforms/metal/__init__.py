"""Runs naga's Metal source as C++, compiled by Clang with fast-math, with subnormals flushed.

This checks naga's translation, and the barriers under LLVM's optimiser. It says nothing about
Apple's compiler or hardware.
"""
