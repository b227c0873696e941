// Package compiler turns tensor expressions into a module: machine code for each target, and the plan that runs it.
//
// Compiling needs a C compiler for the CPU, clang and lld for AMD GPUs, and NVRTC for NVIDIA's. Vulkan needs no
// toolchain, and no target needs its GPU. A program that only loads modules does not import this package.
package compiler
