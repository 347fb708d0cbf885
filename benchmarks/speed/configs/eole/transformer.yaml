# The Transformer workload of workloads.py.
seed: $seed
src_vocab: "$data/vocab.src"
tgt_vocab: "$data/vocab.tgt"
share_vocab: true
vocab_size_multiple: 1
report_every: 100
data:
  corpus_1: {path_src: "$data/train.tok.src", path_tgt: "$data/train.tok.tgt"}

training:
  # The driver schedules the learning rate and ends the run.
  train_steps: 1000000
  start_decay_steps: 1000000
  valid_steps: 1000000
  save_checkpoint_steps: 0
  model_path: "$folder/model"
  num_workers: 0
  log_attention_entropy: false  # on by default, and costs time
  self_attn_backend: pytorch
  normalization: tokens
  bucket_size: 32768
  batch_type: $batch_unit
  batch_size: $batch_size
  compute_dtype: $variant
  use_amp: false  # pure bfloat16 with Kahan summation is faster than autocast
  optim: adam
  learning_rate: $learning_rate
  adam_beta1: $beta1
  adam_beta2: $beta2
  max_grad_norm: 0
  label_smoothing: 0.0
  dropout: [$dropout]
  attention_dropout: [0.0]
  param_init_method: xavier_uniform

model:
  architecture: transformer
  hidden_size: $hidden
  layers: $layers
  heads: $heads
  transformer_ff: $feed_forward
  share_embeddings: true
  share_decoder_embeddings: true
  embeddings: {word_vec_size: $embedding, position_encoding_type: SinusoidalInterleaved}
