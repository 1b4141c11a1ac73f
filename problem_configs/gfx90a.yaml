# DGEMM on MI200: the trailing update of a blocked factorisation.
# On that GPU:
#   tuner run problem_configs/gfx90a.yaml
# Anywhere, in the emulator:
#   tuner verify problem_configs/gfx90a.yaml --target gfx90a --sample 2

GlobalParameters:
  MinimumRequiredVersion: 5.0.0
  DataInitTypeAlpha: 1
  DataInitTypeBeta: 0
  CSVExportWinner: True

BenchmarkProblems:
  - - OperationType: GEMM
      DataType: D
      TransposeA: False
      TransposeB: True
      Batched: True

    - ForkParameters:
        - MatrixInstruction:  # M, N, K, blocks, 1, instructions per wave along M and N, waves along M and N
            - [16, 16, 4, 1, 1, 2, 2, 2, 2]  # a 64 x 64 tile
            - [16, 16, 4, 1, 1, 4, 2, 2, 2]  # 128 x 64
            - [16, 16, 4, 1, 1, 4, 4, 2, 2]  # 128 x 128
        - DepthU: [8, 16]
        - PrefetchGlobalRead: [1, 2]
        - WorkGroupMapping: [4, 16]
      BenchmarkFinalParameters:
        - ProblemSizes:  # [M, N, batch, K]
            - Range: [[2048, 2048, 8192], 0, [1], [512]]  # M from 2048 to 8192; the 0 makes N equal to M

LibraryLogic:
  ScheduleName: aldebaran
  ArchitectureName: gfx90a
  LibraryType: GridBased
