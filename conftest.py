"""Settings for the tests and the doctests, made before JAX starts. Subprocesses inherit them."""

import os
from pathlib import Path

collect_ignore = ["tests/interop/keras_models.py"]  # A script for another environment.

os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ["JAX_NUM_CPU_DEVICES"] = "8"
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
# The tests spend their time compiling, not computing.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 --xla_cpu_opt_preset=FAST_COMPILE"
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(__file__).parent / ".pytest_cache" / "compiled")
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"

if os.environ["JAX_PLATFORMS"] != "cpu":
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"  # The references are not rounded.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The workers share the device.
    os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"
