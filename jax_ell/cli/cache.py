"""Compiled programs kept between runs of the command."""

import os
import warnings

import jax


def keep_compiled_programs() -> None:
    """Turn on JAX's disk cache. The command owns its process, so it may; the library never does."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        from platformdirs import user_cache_dir

        jax.config.update("jax_compilation_cache_dir", user_cache_dir("jax-ell"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # A cache that cannot be used costs time and nothing else.
    warnings.filterwarnings("ignore", message="Error (reading|writing) persistent compilation cache")
