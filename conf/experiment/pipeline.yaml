# @package _global_
# A whole pipeline as one command: train, pick the best epoch, compress it, train again, test,
# draw the network and export it. The export needs the extra `onnx`.
defaults:
  - /network: mlp
  - /sgd: momentum

name: pipeline
command: [train, cv, svd, retrain, test, plot, export]
objective: validation.err
reader:
  files:
    train: ${bundled_data}/digits.csv
  holdout: {validation: 0.1, test: 0.2}
  streams:
    features: {columns: rest}
    labels: {columns: [digit], categorical: true}
sgd:
  max_epochs: 15
  minibatch_size: 32
  learning_rate: 0.3

# The model that retrain makes, and that test, plot and export use.
model_path: ${run_dir}/model.safetensors

train:
  model_path: ${run_dir}/full/model.safetensors
cv:
  model_path: ${train.model_path}
svd:
  model_path: best:cv.ce
  keep: {h\.W: 0.5}
  output_model_path: ${run_dir}/compressed.safetensors
retrain:
  action: train
  init_from: ${svd.output_model_path}
  init_graph: true  # the compressed model's network, not the one above
  sgd: {max_epochs: 5, learning_rate: 0.1}
