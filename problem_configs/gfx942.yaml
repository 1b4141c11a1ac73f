# bf16 on MI300: large products, and a decode step that needs K to be split.
# On that GPU:
#   tuner run problem_configs/gfx942.yaml
# Anywhere, in the emulator:
#   tuner verify problem_configs/gfx942.yaml --target gfx942 --sample 2

GlobalParameters:
  MinimumRequiredVersion: 5.0.0
  RotatingBufferSize: 512  # MB of copies to cycle through, so that the caches are cold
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

    - ForkParameters:  # every combination is tried
        - MatrixInstruction:  # M, N, K, blocks, 1, instructions per wave along M and N, waves along M and N
            - [16, 16, 16, 1, 1, 4, 4, 2, 2]  # a 128 x 128 tile
            - [16, 16, 16, 1, 1, 8, 4, 2, 4]  # 256 x 256, on eight waves
            - [32, 32, 8, 1, 1, 4, 2, 2, 2]   # 256 x 128
        - DepthU: [32, 64]
        - 1LDSBuffer: [-1]  # one LDS buffer where two do not fit
        - PrefetchGlobalRead: [1, 2]
        - WorkGroupMapping: [4, 8]
        - WorkGroupMappingXCC: [1, 8]  # 8 keeps neighbouring tiles on one chiplet
      BenchmarkFinalParameters:
        - ProblemSizes:  # [M, N, batch, K]
            - Exact: [4096, 4096, 1, 4096]
            - Exact: [8192, 2048, 1, 8192]

    - ForkParameters:
        - GlobalSplitU: [1, 4, 8]
        - Groups:  # each entry sets several parameters together
            - - {MatrixInstruction: [16, 16, 16, 1, 1, 1, 1, 4, 1], DepthU: 128}
              - {MatrixInstruction: [16, 16, 16, 1, 1, 2, 1, 4, 1], DepthU: 64}
      BenchmarkFinalParameters:
        - ProblemSizes:
            - Exact: [8192, 16, 1, 8192]

LibraryLogic:
  ScheduleName: aquavanjaram
  ArchitectureName: gfx942
  LibraryType: GridBased
