"""The papers' classifiers that scikit-learn lacks, each with its ONNX converter."""
