"""Benchmarks and studies, which use only the public interface."""
