"""The losses that have a name."""

import re
from collections.abc import Callable

from jax_ell.losses.base import Loss
from jax_ell.losses.hellinger import Hellinger
from jax_ell.losses.kl import KL
from jax_ell.losses.lp import Lp
from jax_ell.losses.rho import Rho
from jax_ell.losses.tv import TV
from jax_ell.losses.wasserstein import Wasserstein

NAMED: dict[str, Callable[[], Loss]] = {
    "tv": TV,
    "hellinger": Hellinger,
    "rho": Rho,
    "kl": KL,
    "wasserstein": Wasserstein,
    "l2": lambda: Lp(2),
}


def as_loss(loss: str | Loss) -> Loss:
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str) and loss.lower() in NAMED:
        return NAMED[loss.lower()]()
    if isinstance(loss, str) and (order := re.fullmatch(r"l([1-9]\d*(?:\.\d+)?)", loss.lower())):
        return Lp(float(order[1]))
    raise ValueError(f"unknown loss {loss!r}: use one of {', '.join(NAMED)}, or another Lj such as l1.5")
