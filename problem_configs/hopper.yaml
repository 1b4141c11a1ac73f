# bf16 and FP8 at 4096 cubed on a Hopper GPU, against cuBLASLt.
#   tuner run problem_configs/hopper.yaml --target sm_90

GlobalParameters:
  MinimumRequiredVersion: 5.0.0  # so F8 is OCP E4M3 on every target
  DataInitTypeAB: norm_dist
  DataInitTypeAlpha: 1
  DataInitTypeBeta: 0
  RotatingBufferSize: 256        # MB of copies to cycle through, so that L2 is cold
  CSVExportWinner: True

BenchmarkProblems:
  - - &bf16
      OperationType: GEMM
      DataType: B
      DestDataType: B
      ComputeDataType: S
      HighPrecisionAccumulate: True
      TransposeA: True
      TransposeB: False
      Batched: True

    - &sizes
      # To choose by hand, name an instruction whose M is 64:
      #   ForkParameters: [MatrixInstruction: [[64, 256, 16, 1, 1, 1, 1, 2, 1]], DepthU: [64], Stages: [3, 4]]
      ForkParameters: auto
      BenchmarkFinalParameters:
        - ProblemSizes:
            - Exact: [4096, 4096, 1, 4096]

  - - <<: *bf16
      DataType: F8               # FastAccumulation: True would trade accuracy for speed
      UseScaleAB: Scalar
    - *sizes
