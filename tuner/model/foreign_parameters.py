"""Names that some release of Tensile or TensileLite accepts and that steer nothing here."""

TENSORS = ("A", "B", "C", "D", "E", "WS", "Metadata", "MXSA", "MXSB", "Gate")

_FOR_EACH_OPERAND = """
    DirectToLds GlobalRead2 GlobalReadCoalesceGroup GlobalReadCoalesceVector LDSTrInst LocalRead2 LocalWrite2
    ThreadSeparateGlobalRead UnrollMajorLDS DirectToVgprMXS LdsBlockSizePerPadMXS LdsPadMXS NonTemporalMXS
    MIInputPerThread MIWaveTile WaveSeparateGlobalReadMXS PrefetchGlobalRead
"""

_CLASSIC = """
    AggressivePerfMode AssertAlphaValue AssertBetaValue AssertCEqualsD AssertMinApproxSize AssertSizeEqual
    AssertSizeGreaterThan AssertSizeLessThan AssertSizeMultiple AssertStrideAEqual AssertStrideBEqual
    AssertStrideCEqual AssertStrideDEqual AtomicAddC CheckDimOverflow CheckTensorDimAsserts DisableAtomicFail
    DelayRemainingArguments DisableKernelPieces DisableVgprOverlapping ForceStoreSC1 Fp16AltImpl Fp16AltImplRound
    FractionalLoad GlobalSplitUAtomicAdd GlobalSplitUSummationAssignmentRoundRobin LdcEqualsLdd LocalDotLayout
    LoopDoWhile MACInstruction MacroTile MacroTileShapeMax MacroTileShapeMin MaxVgprNumber MemoryModifierFormat
    MinKForGSU MinVgprNumber OptPreLoopVmcnt PackBatchDims PackFreeDims PackGranularity PackSummationDims
    PerformanceSyncLocation PerformanceWaitCount PerformanceWaitLocation PersistentKernel PersistentKernelAlongBatch
    PrefetchAcrossPersistentMode PreloadKernelArguments ReplacementKernel StoreCInUnroll StoreCInUnrollExact
    StoreCInUnrollInterval StoreCInUnrollPostLoop UnrollIncIsDepthU UnrollMemFence VectorAtomicWidth
    MinGlobalWriteVectorWidth VgprForLocalReadPacking WorkGroupMappingType
"""

_TENSILELITE = """
    ActivationAlt ActivationFused AdaptiveGemm AdaptiveGemmGSUA AdaptiveGemmNTAB AssertAIGreaterThanEqual
    AssertAILessThanEqual ClusterDim CompactLoopStore CustomKernel CustomKernelName DebugPersistentKernelLoopForever
    DebugStreamK DirectToLdsMetadata DtlPlusLdsBuf ExtraLatencyForLR ExtraMiLatencyLeft GroupLoadStore HalfPLR ISA
    InitCIterWmma InterleaveAlpha LDSSegmentInterleave LdsBlockSizePerPadMetadata MXLoadInst MXScaleFormat MagicDivAlg
    MbskPrefetchMethod MbskPrefetchOpt MinGRIncPerMfma NoReject NonTemporalGate PersistentXCCMapping
    PrefetchAcrossPersistent PrefetchGL2 ReuseAcrossPersistent SFCWGM ScheduleGROverBarrier SpaceFillingAlgo
    StreamKFixupTreeReduction StreamKForceDPOnly StreamKWorkStealing StreamKXCCMapping SwInstructionPrefetch
    SwapGlobalReadOrder TDMInst TDMIterateMode TDMLoadWaveSync TDMPlusLdsBuf TDMSplit TailloopInNll
    TileProcessingStrategy TransposeLDSMetadata Use64bShadowLimit Use64bShadowLimitMX UseCustomMainLoopSchedule
    UseDualFMAC UseInstOffsetForGRO UsePLRPack WaveSeparateGlobalReadMetadata WaveSplitK WorkAssignment
    WorkGroupReduction WorkQueueStealing AssertFree1DivByMT1LowbitGT1 AssertKRingShiftTailWrapOnly BAddrInterleave
    KRingShift ClusterBarrier TDMFuse
"""

# Tensile derives these; configs that were made from a logic file repeat them.
_DERIVED = """
    EnableF32XdlMathOp EnableMatrixInstruction InternalSupportParams MFMA_BF16_1K MIBlock MIInputPerThread
    MIInputPerThreadMetadata MIWaveGroup MIWaveTile MIWaveTileMetadata MatrixInstB MatrixInstBM MatrixInstBN
    MatrixInstK MatrixInstM MatrixInstN Sparse UseF32XEmulation
"""

FOREIGN_NAMES = (
    *(stem + side for stem in _FOR_EACH_OPERAND.split() for side in "AB"),
    *(stem + tensor for stem in ("TemporalHint", "NonVolatile") for tensor in ("", *TENSORS)),
    *(_CLASSIC + _TENSILELITE + _DERIVED).split(),
)
