# Five minutes on Multi30k. In short probes this LSTM was ahead of three small Transformers on validation BLEU, and
# dot attention ahead of general.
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
  compute_dtype: $variant  # bf16 where the processor has it, else fp32
  use_amp: false  # pure bfloat16 with Kahan summation is faster than autocast
  optim: adamw
  adam_beta2: 0.98
  weight_decay: 0.01
  max_grad_norm: 1
  label_smoothing: 0.1
  bucket_size: 29000
  batch_type: tokens
  batch_size: 1000
  learning_rate: 0.008
  dropout: [0.1]
  param_init_method: uniform
  param_init: 0.1

model:
  architecture: custom  # "rnn" would silently make the encoder run one way only
  hidden_size: 256
  layers: 1
  input_feed: 0  # lets the decoder run as one fused LSTM call
  share_embeddings: true
  share_decoder_embeddings: true
  embeddings: {word_vec_size: 256, position_encoding_type: null}
  encoder: {encoder_type: brnn, rnn_type: LSTM}
  decoder: {decoder_type: rnn, rnn_type: LSTM, global_attention: dot}
