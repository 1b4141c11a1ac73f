# f16 on RDNA 3 (Radeon RX 7900), with WMMA.
# On that GPU:
#   tuner run problem_configs/gfx1100.yaml
# Anywhere, in the emulator:
#   tuner verify problem_configs/gfx1100.yaml --target gfx1100 --sample 2

GlobalParameters:
  MinimumRequiredVersion: 5.0.0
  DataInitTypeAlpha: 1
  DataInitTypeBeta: 0
  CSVExportWinner: True

BenchmarkProblems:
  - - OperationType: GEMM
      DataType: H
      DestDataType: H
      ComputeDataType: S
      HighPrecisionAccumulate: True
      TransposeA: False
      TransposeB: False
      Batched: True

    - ForkParameters:
        - WavefrontSize: [32]
        - MatrixInstruction:
            - [16, 16, 16, 1, 1, 2, 2, 2, 2]  # a 64 x 64 tile
            - [16, 16, 16, 1, 1, 4, 2, 2, 2]  # 128 x 64
            - [16, 16, 16, 1, 1, 4, 2, 2, 4]  # 128 x 128
        - DepthU: [16, 32]
        - PrefetchGlobalRead: [1, 2]
        - WorkGroupMapping: [4, 8]
      BenchmarkFinalParameters:
        - ProblemSizes:  # [M, N, batch, K]
            - Exact: [2048, 2048, 1, 2048]
            - Exact: [4096, 1024, 1, 4096]

LibraryLogic:
  ScheduleName: navi31
  ArchitectureName: gfx1100
  LibraryType: GridBased
