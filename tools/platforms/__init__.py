"""Checks for platforms whose hardware is not at hand. Each leg runs alone, on x86-64 Debian:

python -m tools.platforms.dx12    Windows Python under Wine, with Microsoft's FXC
python -m tools.platforms.dxc     Microsoft's DXC compiles the shaders and the HLSL exports
python -m tools.platforms.metal   naga's Metal source runs as C++, compiled by Clang
python -m tools.platforms.amd     Mesa's compiler for AMD builds the shaders without spills
python -m tools.platforms.arm     the host's machine code for 64-bit ARM runs under qemu
"""
