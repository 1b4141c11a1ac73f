- {MinimumRequiredVersion: 5.0.0}
- cpu
- cpu
- ['AMD EPYC, 2 threads']
- Activation: true
  ActivationComputeDataType: 0
  ActivationNoGuard: false
  ActivationType: hipblaslt_all
  AllowNoFreeDims: false
  AssignedDerivedParameters: true
  Batched: true
  BetaOnlyUseBias: false
  BiasDataTypeList: [0]
  BiasSrc: D
  ComplexConjugateA: false
  ComplexConjugateB: false
  ComputeDataType: 0
  DataType: 0
  DataTypeA: 0
  DataTypeAmaxD: 0
  DataTypeB: 0
  DataTypeE: 0
  DestDataType: 0
  F32XdlMathOp: 0
  Gradient: false
  GroupedGemm: false
  HighPrecisionAccumulate: false
  Index0: 0
  Index01A: 0
  Index01B: 1
  Index1: 1
  IndexAssignmentsA: [3, 0, 2]
  IndexAssignmentsB: [3, 1, 2]
  IndexAssignmentsLD: [4, 5, 6, 7]
  IndexAssignmentsMetadata: [3, 0, 2]
  IndexUnroll: 3
  IndexUnrollA: 0
  IndexUnrollB: 0
  IndexUnrollM: 0
  IndicesBatch: [2]
  IndicesFree: [0, 1]
  IndicesSummation: [3]
  MirrorDimsA: []
  MirrorDimsB: []
  MirrorDimsMetadata: []
  NumIndicesBatch: 1
  NumIndicesC: 3
  NumIndicesFree: 2
  NumIndicesLD: 4
  NumIndicesSummation: 1
  OperationType: GEMM
  OutputAmaxD: false
  SetConstStrideA: []
  SetConstStrideB: []
  SetConstStrideBias: []
  SilentHighPrecisionAccumulate: false
  Sparse: 0
  StochasticRounding: false
  StridedBatched: true
  SupportUserArgs: true
  TLUA: false
  TLUB: false
  Tensor0: 0
  Tensor1: 1
  TileA: 0
  TileAwareSelection: false
  TileB: 1
  TotalIndices: 4
  TransposeA: true
  TransposeB: false
  UseBeta: true
  UseBias: 1
  UseE: false
  UseInitialStridesAB: false
  UseInitialStridesCD: false
  UseScaleAB: ''
  UseScaleAlphaVec: 0
  UseScaleCD: false
- - 1LDSBuffer: 0
    ActivationFuncCall: true
    AssertFree0ElementMultiple: 1
    AssertFree1ElementMultiple: 1
    AssertSummationElementMultiple: 1
    BufferLoad: true
    BufferStore: true
    ClusterLocalRead: 1
    ConvertAfterDS: false
    CustomKernelName: ''
    DepthU: 32
    DepthULdsDivisor: 1
    DirectToLds: 0
    DirectToVgprA: false
    DirectToVgprB: false
    DirectToVgprSparseMetadata: false
    EdgeType: ShiftPtr
    EnableF32XdlMathOp: false
    EnableMatrixInstruction: true
    ExpandPointerSwap: true
    ForceDisableShadowInit: false
    GemmTuner:
      Version: 1
      Generator: gemm-tuner
      Unit: GFlops
      Device: AMD EPYC, 2 threads
      Family: cpu
      Parameters: {}
      OutsideTensileRanges: []
      Kernel: 511abb0696b4b194b80b55ba68ea8b33
      Record: '{"launch":{"band":8},"resolved":{"values":{"AssertFree0ElementMultiple":1,"AssertFree1ElementMultiple":1,"AssertSummationElementMultiple":1,"DepthU":32,"GlobalSplitU":1,"ThreadTile":[16,4],"WorkGroup":[2,8,1],"WorkGroupMapping":8}},"solution":{"values":{"DepthU":32,"GlobalSplitU":1,"MatrixInstruction":[16,16,4,1,1,1,1,2,2]}},"spec":{"depth":32,"lanes":8,"micro_m":16,"micro_n":4,"tag":"cpu","tile_m":32,"tile_n":32,"type":{"a":{"k_contiguous":true,"multiplier":"f32","storage":"f32"},"activation_set":"hipblaslt_all","b":{"k_contiguous":true,"multiplier":"f32","storage":"f32"},"bias":1,"bias_types":["f32"],"compute":"f32","dest":"f32"}}}'
    GlobalReadPerMfma: 1.0
    GlobalReadVectorWidthA: -1
    GlobalReadVectorWidthB: -1
    GlobalSplitU: 1
    GlobalSplitUAlgorithm: MultipleBuffer
    GlobalSplitUCoalesced: false
    GlobalSplitUWorkGroupMappingRoundRobin: false
    ISA: [0, 0, 0]
    InnerUnroll: 1
    KernelLanguage: Assembly
    KernelNameMin: Cijk_Alik_Bljk_S_B_Bias_HA_S_UserArgs_MT32x32x32_SN_TT16_4_WG2_8_1
    LDSTrInst: false
    LdsBlockSizePerPadA: -1
    LdsBlockSizePerPadB: -1
    LdsNumBytes: 0
    LdsPadA: -1
    LdsPadB: -1
    LdsPadMetadata: 0
    LocalReadVectorWidth: -1
    LocalReadVectorWidthA: -1
    LocalReadVectorWidthB: -1
    LocalSplitU: 1
    LocalWritePerMfma: -1.0
    LoopTail: true
    MFMA_BF16_1K: false
    MIArchVgpr: false
    MIBlock: [16, 16, 4, 1, 1, 1]
    MIInputPerThread: 1
    MIInputPerThreadA: 1
    MIInputPerThreadB: 1
    MIInputPerThreadMetadata: 1
    MIWaveGroup: [2, 2]
    MIWaveTile: [1, 1]
    MIWaveTileA: 1
    MIWaveTileB: 1
    MacroTile0: 32
    MacroTile1: 32
    MatrixInstB: 1
    MatrixInstBM: 1
    MatrixInstBN: 1
    MatrixInstK: 4
    MatrixInstM: 16
    MatrixInstN: 16
    MatrixInstruction: [16, 16, 4, 1]
    MaxLDS: -1
    MaxOccupancy: 40
    NonTemporal: -1
    NonTemporalA: 0
    NonTemporalB: 0
    NonTemporalC: 0
    NonTemporalD: 0
    NonTemporalE: 0
    NonTemporalMetadata: 0
    NonTemporalWS: 0
    NumElementsPerBatchStore: 0
    NumLoadsCoalescedA: 1
    NumLoadsCoalescedB: 1
    NumThreads: 256
    OptNoLoadLoop: 1
    PrefetchGlobalRead: 1
    PrefetchLocalRead: 1
    PreloadKernArgs: true
    ProblemType:
      Activation: true
      ActivationComputeDataType: 0
      ActivationNoGuard: false
      ActivationType: hipblaslt_all
      AllowNoFreeDims: false
      AssignedDerivedParameters: true
      Batched: true
      BetaOnlyUseBias: false
      BiasDataTypeList: [0]
      BiasSrc: D
      ComplexConjugateA: false
      ComplexConjugateB: false
      ComputeDataType: 0
      DataType: 0
      DataTypeA: 0
      DataTypeAmaxD: 0
      DataTypeB: 0
      DataTypeE: 0
      DestDataType: 0
      F32XdlMathOp: 0
      Gradient: false
      GroupedGemm: false
      HighPrecisionAccumulate: false
      Index0: 0
      Index01A: 0
      Index01B: 1
      Index1: 1
      IndexAssignmentsA: [3, 0, 2]
      IndexAssignmentsB: [3, 1, 2]
      IndexAssignmentsLD: [4, 5, 6, 7]
      IndexAssignmentsMetadata: [3, 0, 2]
      IndexUnroll: 3
      IndexUnrollA: 0
      IndexUnrollB: 0
      IndexUnrollM: 0
      IndicesBatch: [2]
      IndicesFree: [0, 1]
      IndicesSummation: [3]
      MirrorDimsA: []
      MirrorDimsB: []
      MirrorDimsMetadata: []
      NumIndicesBatch: 1
      NumIndicesC: 3
      NumIndicesFree: 2
      NumIndicesLD: 4
      NumIndicesSummation: 1
      OperationType: GEMM
      OutputAmaxD: false
      SetConstStrideA: []
      SetConstStrideB: []
      SetConstStrideBias: []
      SilentHighPrecisionAccumulate: false
      Sparse: 0
      StochasticRounding: false
      StridedBatched: true
      SupportUserArgs: true
      TLUA: false
      TLUB: false
      Tensor0: 0
      Tensor1: 1
      TileA: 0
      TileAwareSelection: false
      TileB: 1
      TotalIndices: 4
      TransposeA: true
      TransposeB: false
      UseBeta: true
      UseBias: 1
      UseE: false
      UseInitialStridesAB: false
      UseInitialStridesCD: false
      UseScaleAB: ''
      UseScaleAlphaVec: 0
      UseScaleCD: false
    ScheduleGlobalRead: 1
    ScheduleIterAlg: 3
    ScheduleLocalWrite: 1
    SolutionIndex: 0
    SolutionNameMin: Cijk_Alik_Bljk_S_B_Bias_HA_S_UserArgs_MT32x32x32_SN_TT16_4_WG2_8_1
    SourceSwap: false
    Sparse: 0
    StaggerU: 32
    StaggerUMapping: 0
    StaggerUStride: 256
    StorePriorityOpt: false
    StoreRemapVectorWidth: 0
    StoreSyncOpt: 0
    StoreVectorWidth: -1
    StreamK: 0
    StreamKAtomic: 0
    SuppressNoLoadLoop: false
    ThreadTile: [1, 1]
    TransposeLDS: -1
    UnrollLoopSwapGlobalReadOrder: 0
    UseSgprForGRO: -1
    UseSubtileImpl: false
    Valid: true
    VectorStore: -1
    VectorWidthA: -1
    VectorWidthB: -1
    WaveSeparateGlobalReadA: 0
    WaveSeparateGlobalReadB: 0
    WavefrontSize: 64
    WorkGroup: [32, 8, 1]
    WorkGroupMapping: 8
    WorkGroupMappingXCC: 1
    WorkGroupMappingXCCGroup: -1
- [2, 3, 0, 1]
- - - [16, 8, 2, 512, 16, 16, 512, 512]
    - [0, 10.0238]
  - - [24, 16, 1, 32, 24, 24, 32, 32]
    - [0, 7.1425]
  - - [48, 40, 1, 64, 48, 48, 64, 64]
    - [0, 23.4166]
- null
- null
- DeviceEfficiency
- Equality
