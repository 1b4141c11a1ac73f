# SGEMM at 2048 cubed on the host, against NumPy's BLAS.
#   tuner run problem_configs/cpu_f32.yaml --target cpu

GlobalParameters:
  DataInitTypeAB: norm_dist
  DataInitTypeAlpha: 1
  DataInitTypeBeta: 0
  CSVExportWinner: True

BenchmarkProblems:
  - - OperationType: GEMM
      DataType: S
      TransposeA: False
      TransposeB: False
      Batched: True

    - ForkParameters: auto  # on a CPU, the macro tile and DepthU are the cache block
      BenchmarkFinalParameters:
        - ProblemSizes:
            - Exact: [2048, 2048, 1, 2048]
