"""Integer arithmetic that tiles, layouts and launches share."""


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def power_of_two_dividing(value: int, limit: int) -> int:
    """The largest power of two that divides `value`, up to `limit` (itself a power of two)."""
    return min(value & -value, limit) if value else limit


def floor_power_of_two(value: int) -> int:
    """The largest power of two that is at most `value`, and at least 1."""
    return 1 << max(value, 1).bit_length() - 1


def is_power_of_two(value: int) -> bool:
    return value.bit_count() == 1
