# Five minutes on CMUdict, chosen by short probes on the validation words.
seed: $seed
src_vocab: "$data/vocab.src"
tgt_vocab: "$data/vocab.tgt"
share_vocab: false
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
  bucket_size: 32768
  batch_type: sents
  batch_size: 128
  learning_rate: 0.005
  dropout: [0.1]
  param_init_method: xavier_uniform

model:
  architecture: custom  # "rnn" would silently make the encoder run one way only
  hidden_size: 256
  layers: 2
  input_feed: 0  # lets the decoder run as one fused LSTM call, at twice the speed
  embeddings: {word_vec_size: 64, position_encoding_type: null}
  encoder: {encoder_type: brnn, rnn_type: LSTM}
  decoder: {decoder_type: rnn, rnn_type: LSTM, global_attention: general}
