# MXFP4: 4-bit floats, with one power-of-two scale for each 32 along K.
# gfx950 multiplies them as they are. Other devices widen them on load, so they stay packed in memory.

GlobalParameters:
  MinimumRequiredVersion: 5.0.0
  DataInitTypeAlpha: 1
  DataInitTypeBeta: 0
  CSVExportWinner: True

BenchmarkProblems:
  - - OperationType: GEMM
      DataType: F4
      DestDataType: B
      ComputeDataType: S
      HighPrecisionAccumulate: True
      MXBlockA: 32
      MXBlockB: 32
      TransposeA: True
      TransposeB: False
      Batched: True

    - ForkParameters: auto
      BenchmarkFinalParameters:
        - ProblemSizes:  # [M, N, batch, K]
            - Exact: [4096, 4096, 1, 4096]

  - - OperationType: GEMM  # MXFP4 weights against bf16 activations, in a decode step
      DataType: B
      DataTypeA: F4
      DestDataType: B
      ComputeDataType: S
      HighPrecisionAccumulate: True
      MXBlockA: 32
      TransposeA: True
      TransposeB: False
      Batched: True

    - ForkParameters: auto
      BenchmarkFinalParameters:
        - ProblemSizes:
            - Exact: [14336, 16, 1, 4096]
