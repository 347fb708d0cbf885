# The nearest model to the LSTM workload of workloads.py: JoeyNMT's encoder works only if it reads both ways.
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
  batch_type: $batch_unit
  batch_size: $batch_size
  optimizer: adam
  adam_betas: [$beta1, $beta2]
  learning_rate: $learning_rate

model:
  encoder:
    type: recurrent
    rnn_type: lstm
    bidirectional: true
    num_layers: $layers
    hidden_size: $half_hidden
    embeddings: {embedding_dim: $embedding, dropout: $dropout}
  decoder:
    type: recurrent
    rnn_type: lstm
    num_layers: $layers
    hidden_size: $hidden
    hidden_dropout: $dropout
    attention: luong
    input_feeding: true
    init_hidden: last
    embeddings: {embedding_dim: $embedding, dropout: $dropout}
