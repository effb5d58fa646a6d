"""The binding to libLLVM's C API."""
