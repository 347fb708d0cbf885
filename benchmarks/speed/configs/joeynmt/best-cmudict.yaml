# Five minutes on CMUdict. JoeyNMT has no bfloat16 on the CPU, and its decoder goes step by step, so the depth is
# in the encoder. Adapted from Eole's settings, without probes of its own.
name: benchmark
joeynmt_version: 2.3.0
model_dir: "$folder/model"
use_cuda: false
random_seed: $seed

data:
  dataset_type: plain
  train: "$data/train.tok"
  dev: "$data/valid.tok"
  test: "$data/test.tok"
  src: {lang: src, level: word, voc_file: "$data/vocab.src"}
  trg: {lang: tgt, level: word, voc_file: "$data/vocab.tgt"}

testing:
  beam_alpha: 1.0

training:
  # The driver schedules the learning rate and ends the run.
  epochs: 1000
  validation_freq: 1000000
  logging_freq: 100
  scheduling: exponential  # one must be named; with this factor it does nothing
  decrease_factor: 1.0
  overwrite: true
  normalization: tokens
  optimizer: adamw
  adam_betas: [0.9, 0.98]
  weight_decay: 0.01
  clip_grad_norm: 1.0
  label_smoothing: 0.1
  batch_type: sentence
  batch_size: 128
  learning_rate: 0.005

model:
  encoder:
    type: recurrent
    rnn_type: lstm
    bidirectional: true
    num_layers: 2
    hidden_size: 128
    embeddings: {embedding_dim: 64, scale: true}
  decoder:
    type: recurrent
    rnn_type: lstm
    num_layers: 1
    hidden_size: 256
    hidden_dropout: 0.1
    attention: luong
    input_feeding: false
    init_hidden: last
    embeddings: {embedding_dim: 64, scale: true}
