# OCP FP8 on MI350, with its 160 KiB of LDS and its instructions of K = 64 and 128.
# On that GPU:
#   tuner run problem_configs/gfx950.yaml
# Anywhere, in the emulator:
#   tuner verify problem_configs/gfx950.yaml --target gfx950 --sample 2

GlobalParameters:
  MinimumRequiredVersion: 5.0.0
  RotatingBufferSize: 512
  DataInitTypeAlpha: 1
  DataInitTypeBeta: 0
  CSVExportWinner: True

BenchmarkProblems:
  - - OperationType: GEMM
      DataType: F8
      DestDataType: B
      ComputeDataType: S
      HighPrecisionAccumulate: True
      UseScaleAB: Scalar
      TransposeA: True
      TransposeB: False
      Batched: True

    - ForkParameters:
        - MatrixInstruction:
            - [16, 16, 128, 1, 1, 4, 4, 2, 2]  # a 128 x 128 tile
            - [16, 16, 128, 1, 1, 8, 4, 2, 4]  # 256 x 256
            - [32, 32, 64, 1, 1, 4, 2, 2, 2]   # 256 x 128
        - DepthU: [128]
        - DirectToLds: [0, 1]  # 1 loads into LDS without passing through registers
        - WorkGroupMapping: [4, 8]
        - WorkGroupMappingXCC: [8]
      BenchmarkFinalParameters:
        - ProblemSizes:  # [M, N, batch, K]
            - Exact: [4096, 4096, 1, 4096]
            - Exact: [8192, 8192, 1, 8192]

LibraryLogic:
  ScheduleName: gfx950
  ArchitectureName: gfx950
  LibraryType: GridBased
