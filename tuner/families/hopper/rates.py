"""The constants of the `hopper` estimate."""

from typing import NamedTuple


class Rates(NamedTuple):
    """Bytes a clock, delays in clocks, and factors.

    They are fitted to an H100's times for the automatic space on the benchmarks' suites, all but `held_out.csv`.
    They serve to rank solutions, and one alone is no measure of the hardware.
    `python -m benchmarks.fit_cost` fits them to other runs.
    """

    clock_mhz: float = 1810
    # A step of the main loop.
    shared: float = 130
    ingest: float = 76  # into one multiprocessor
    l2: float = 29000  # out of the whole cache, with neighbours' loads of one line merged
    latency: float = 1300  # from a stage's release to its next data
    dram_latency: float = 920  # more, where DRAM is always busy
    multicast_latency: float = 300
    stage: float = 310  # the least that one takes
    scaled_stage: float = 660  # with f32 block scales
    promotion: float = 0.14  # added while another warpgroup covers the wait
    lone_promotion: float = 1.1
    column_scales: float = 0.48  # added where Y has a block scale for each row
    straddling_scales: float = 0.14  # and where a consumer's part of Y ends inside a block
    widening: float = 0.75  # of one row of interleaved int4
    lone_widening: float = 1.1
    # The epilogue.
    tile_end: float = 1000
    per_sum: float = 1.3  # for each of a lane's sums
    per_stored_byte: float = 0.85
    per_activation: float = 5.6
    narrow_pieces: float = 170  # over a piece's columns
    swapped_factors: float = 24
    direct_stores: float = 4.4
    unaligned_stores: float = 55  # for runs of 64 rows
    short_ring: float = 0.094  # where C is read, and the store buffers hold less than a tile
    few_store_buffers: float = 0.042  # where it is not
    crowded_epilogue: float = 0.07
    # Sharing K.
    handover: float = 3800
    handover_rate: float = 14
    stream_k_misses: float = 0.042
    exchange: float = 720
    exchange_rate: float = 6.6
    reduction: float = 3400
    slices: float = 1400  # split-K slices, written and read again
    # The start and the end.
    launch: float = 3500
    cluster_launch: float = 380
    dependent_launch: float = 380  # lost by it, after an ordinary kernel
    warm_start: float = 390  # gained by prefetching the first stages
    last_stores: float = 6300  # of all blocks together
    repack: float = 5400
    # DRAM, and the power limit. Energy is counted in clocks at that limit.
    overlap: float = 5.4  # of DRAM's time with the rest, as the power of a norm
    streaming: float = 0.015  # gained by evict-first loads of A or B, or by prefetching C, where memory is the bound
    shared_streaming: float = 0.05  # lost by them, where many blocks load the same lines
    long_ring: float = 0.055  # for each doubling of a ring of narrow weights
    tensor_energy: float = 0.71
    shared_energy: float = 2200
    l2_energy: float = 10000
    power_overlap: float = 2.1


RATES = Rates()
