# f16 weights with 2:4 sparsity along K. Compression is done once, and is not timed.
# tuner.sparse prunes and compresses arrays into the same format.

GlobalParameters:
  PruneSparseMode: 0  # a random two of each four
  DataInitTypeAlpha: 1
  DataInitTypeBeta: 0
  CSVExportWinner: True

BenchmarkProblems:
  - - OperationType: GEMM
      DataType: H
      DestDataType: H
      ComputeDataType: S
      HighPrecisionAccumulate: True
      Sparse: 1  # 1 is A, 2 is B
      TransposeA: True
      TransposeB: False
      Batched: True

    - ForkParameters: auto
      BenchmarkFinalParameters:
        - ProblemSizes:  # [M, N, batch, K]
            - Exact: [4096, 4096, 1, 4096]
