"""Kernels: cheap, inexact distances over tiles of rows and queries."""
