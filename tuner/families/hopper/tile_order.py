"""What spares a `hopper` kernel its divisions as it lists its tiles. Each would delay the first load by 0.1 us."""

from functools import lru_cache

from tuner.model.integers import ceil_div
from tuner.model.plan import Argument, nested

_DIVIDEND_BITS = 31
_ORDERS_KEPT = 1024


def divisor(value: int) -> dict[str, Argument]:
    """`x * factor >> shift` is `x // value` for every x of 31 bits. The factor has 32."""
    shift = _DIVIDEND_BITS + (value - 1).bit_length()
    return {"value": value, "factor": ceil_div(1 << shift, value), "shift": shift}


@lru_cache(_ORDERS_KEPT)
def tile_order(tiles_m: int, tiles_n: int, batch: int, band: int, k_tiles: int) -> dict[str, Argument]:
    """The kernel's `order` argument."""
    length, breadth = (tiles_n, tiles_m) if band < 0 else (tiles_m, tiles_n)
    width = min(abs(band), breadth)
    last_band = (breadth - 1) // width
    divisors = {
        "per_split": tiles_m * tiles_n * batch,
        "per_batch": tiles_m * tiles_n,
        "per_band": width * length,
        "width": width,
        "last_width": breadth - last_band * width,
        "k_tiles": k_tiles,
    }
    order: dict[str, Argument] = {"length": length, "last_band": last_band}
    for name, value in divisors.items():
        order |= nested(name, divisor(value))
    return nested("order", order)


def k_shares(steps: int, parts: int) -> dict[str, Argument]:
    """The kernel's arguments for steps of K that Stream-K or GlobalSplitU deals out."""
    each, longer = divmod(steps, parts)
    return {"order.share": each, "order.longer_shares": longer}
