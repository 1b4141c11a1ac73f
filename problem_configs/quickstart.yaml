# A first run, on whichever device is present: the two GEMMs of a small feed-forward layer.
#   tuner plan problem_configs/quickstart.yaml    counts what will be tried
#   tuner run problem_configs/quickstart.yaml     generates, checks and times it, and prints the winners

GlobalParameters:
  DataInitTypeAB: norm_dist  # a GPU's speed depends on the data
  DataInitTypeAlpha: 1       # alpha = 1
  DataInitTypeBeta: 0        # beta = 0, so C is not read
  CSVExportWinner: True

BenchmarkProblems:
  - # Each entry is a problem type, then one or more size groups.
    - OperationType: GEMM
      DataType: S            # S f32, H f16, B bf16, F8 ...
      TransposeA: True       # Storage is column-major, as in BLAS. TN is a linear layer: M outputs, N tokens, K inputs.
      TransposeB: False
      Batched: True
      UseBias: 1
      Activation: True
      ActivationType: hipblaslt_all

    - ForkParameters: auto   # the tuner proposes tiles for the device; see gfx942.yaml for a grid written out
      BenchmarkFinalParameters:
        - ProblemSizes:      # [M, N, batch, K]
            - Exact: [1024, 256, 1, 256]
            - Exact: [256, 256, 1, 1024]
        - BiasTypeArgs: [S]
        - ActivationArgs:
            - [Enum: relu]

LibraryLogic:
  LibraryType: GridBased     # also serves sizes between the tuned ones
