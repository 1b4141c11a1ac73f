# One layer of FP8 training, fused into one kernel:
#   D = scaleD x gelu(scaleA x scaleB x A B + bias), with the largest magnitude and the values before the activation.
# With no MinimumRequiredVersion, F8 is the device's own: FNUZ on gfx942, OCP elsewhere.

GlobalParameters:
  DataInitTypeAB: norm_dist
  DataInitTypeAlpha: 1
  DataInitTypeBeta: 0
  CSVExportWinner: True

BenchmarkProblems:
  - - OperationType: GEMM
      DataType: F8
      DestDataType: F8
      ComputeDataType: S
      HighPrecisionAccumulate: True
      UseScaleAB: Scalar  # Vector has a scale for each row and each column
      UseScaleCD: True
      UseBias: 1
      BiasDataTypeList: [B]
      Activation: True
      ActivationType: hipblaslt_all
      UseE: True  # what the backward pass needs
      DataTypeE: B
      OutputAmaxD: True  # what the next step's scale comes from
      TransposeA: True
      TransposeB: False
      Batched: True

    - ForkParameters: auto
      BenchmarkFinalParameters:
        - ProblemSizes:  # [M, N, batch, K]
            - Exact: [4096, 2048, 1, 1024]
        - BiasTypeArgs: [B]
        - ActivationArgs:
            - [Enum: gelu]
