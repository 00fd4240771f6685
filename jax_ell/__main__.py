from jax_ell.cli import main

main()
