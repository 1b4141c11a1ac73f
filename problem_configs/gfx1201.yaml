# bf16 on RDNA 4 (Radeon RX 9070), with WMMA: a linear layer, and batched attention scores.
# On that GPU:
#   tuner run problem_configs/gfx1201.yaml
# Anywhere, in the emulator:
#   tuner verify problem_configs/gfx1201.yaml --target gfx1201 --sample 2

GlobalParameters:
  MinimumRequiredVersion: 5.0.0
  DataInitTypeAlpha: 1
  DataInitTypeBeta: 0
  CSVExportWinner: True

BenchmarkProblems:
  - - OperationType: GEMM
      DataType: B
      DestDataType: B
      ComputeDataType: S
      HighPrecisionAccumulate: True
      TransposeA: True
      TransposeB: False
      Batched: True

    - ForkParameters:
        - WavefrontSize: [32]
        - MatrixInstruction:
            - [16, 16, 16, 1, 1, 2, 2, 2, 2]  # a 64 x 64 tile
            - [16, 16, 16, 1, 1, 4, 4, 2, 2]  # 128 x 128
            - [16, 16, 16, 1, 1, 4, 2, 2, 4]  # 128 x 128, on eight waves
        - DepthU: [32, 64]
        - 1LDSBuffer: [-1]
        - PrefetchGlobalRead: [1, 2]
      BenchmarkFinalParameters:
        - ProblemSizes:  # [M, N, batch, K]
            - Exact: [4096, 2048, 1, 4096]
            - Exact: [1024, 1024, 32, 128]

LibraryLogic:
  ScheduleName: gfx1201
  ArchitectureName: gfx1201
  LibraryType: GridBased
